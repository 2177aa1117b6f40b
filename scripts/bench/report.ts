import { availableParallelism, cpus, totalmem } from 'node:os'
import { flink } from './flink.ts'
import type { Result } from './race.ts'

/** Flink would need Confluent's registry client for Avro, so its run on the same events as JSON stands in. */
const PEER_FORMS = { plain: 'plain', schema: 'schema', avro: 'plain' }

/** The results as a Markdown table, and the machine that they hold for. */
export function report(results: Result[]): string {
  const rows = results.map((result) => {
    const peer = results.find(({ form, job }) => form === PEER_FORMS[result.form] && job === flink.name)
    const isRate = !/maintain|compacted/.test(result.job)
    return {
      workload: result.form,
      job: result.job,
      events: whole(result.events),
      seconds: result.seconds.toFixed(1),
      'events/s': isRate ? whole(result.events / result.seconds) : '',
      "times Flink's rate": peer && isRate ? (peer.seconds / result.seconds).toFixed(2) : '',
      'peak MiB': result.peakBytes ? mebibytes(result.peakBytes) : '',
      'Bronze MiB': mebibytes(result.bronzeBytes),
      'Silver MiB': mebibytes(result.silverBytes),
    }
  })
  const machine = `${availableParallelism()} cores (${cpus()[0]?.model}), ${whole(totalmem() / 2 ** 30)} GiB`
  return `${table(rows)}\n\n${machine}, shared with the broker; Node.js ${process.versions.node}.`
}

export function table(rows: Record<string, string>[]): string {
  const header = Object.keys(rows[0]!)
  const widths = header.map((name) => Math.max(name.length, ...rows.map((row) => row[name]!.length)))
  const rule = widths.map((width) => ':'.padStart(width, '-'))
  return [header, rule, ...rows.map((row) => Object.values(row))]
    .map((cells) => `| ${cells.map((cell, column) => cell.padStart(widths[column]!)).join(' | ')} |`)
    .join('\n')
}

function whole(value: number): string {
  return Math.round(value).toLocaleString('en')
}

function mebibytes(bytes: number): string {
  return whole(bytes / 2 ** 20)
}
