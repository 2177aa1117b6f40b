import { Command, InvalidArgumentError } from 'commander'
import { startKafka } from '../stack/kafka.ts'
import { startMinio } from '../stack/minio.ts'
import { startRestCatalog } from '../stack/rest-catalog.ts'
import { installDuckDB, timeScans, type Scans } from './scan.ts'
import { startSubject, type Services, type Subject } from './subject.ts'

const MAX_RATIO = 2
/** Silver is scanned at so many of its last commits, since each leaves it at another stage of compaction. */
const SCANNED_COMMITS = 10

function parseCommits(text: string): number {
  if (!/^[1-9]\d*$/.test(text) || Number(text) % 400) throw new InvalidArgumentError('Give a multiple of 400.')
  return Number(text)
}

const { commits, local } = new Command('npm run soak --')
  .description('Puts many small commits through a worker, and checks that it gets no slower and no larger.')
  .option('--commits <count>', 'how many', parseCommits, 10_000)
  .option('--local', 'use a folder, in place of MinIO and the REST catalog')
  .parse()
  .opts<{ commits: number; local?: true }>()
/** Figures are taken over this many commits. */
const span = commits / 40

async function startCloud(): Promise<Services['cloud']> {
  const { s3 } = await startMinio()
  return { s3, rest: (await startRestCatalog(s3)).url }
}

/** A new worker, brought to one span before `count` commits. */
async function age(name: string, services: Services, count: number): Promise<Subject> {
  const subject = await startSubject(name, services)
  for (let done = 1; done <= count - span; done++) {
    await subject.commit()
    if (done % span > 0) continue
    const figures = Object.entries(subject.figures()).map(([label, value]) => `${label}: ${value.toFixed(0)}`)
    console.error(`${name}, ${done} commits. ${figures.join('; ')}`)
  }
  return subject
}

// An orderly exit ends the servers and removes their data.
for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => process.exit(130))

await installDuckDB()
const services = { brokers: (await startKafka()).brokers, cloud: local ? undefined : await startCloud() }
const [old, young] = await Promise.all([age('old', services, commits), age('young', services, commits / 10)])
// In turns, so that whatever else the machine does slows both alike.
const scans: Scans[] = []
for (let turn = 1; turn <= span; turn++) {
  for (const subject of [young, old]) await subject.commit()
  if (turn % (span / SCANNED_COMMITS) === 0) scans.push(await timeScans(old.lake, old.config, old.traffic.totals))
}
for (const { worker, traffic } of [young, old]) await Promise.all([worker.stop(), traffic.close()])

const [early, late] = [young.figures(), old.figures()]
scans.sort((a, b) => a.silver.ms / a.copy.ms - b.silver.ms / b.copy.ms)
const [middle, worst] = [scans[scans.length >> 1]!, scans.at(-1)!]
const rows: [string, number, number][] = [
  ...Object.keys(early).map((label): [string, number, number] => [label, early[label]!, late[label]!]),
  ['DuckDB scan, ms', middle.copy.ms, middle.silver.ms],
  ['CPU for that scan, ms', middle.copy.cpuMs, middle.silver.cpuMs],
  ['The worst of ten such scans, ms', worst.copy.ms, worst.silver.ms],
]
console.log(`| | At ${commits / 10} commits, or on a compacted copy | At ${commits} | Ratio |\n| - | -: | -: | -: |`)
for (const [label, base, last] of rows) {
  console.log(`| ${label} | ${base.toFixed(0)} | ${last.toFixed(0)} | ${(last / base).toFixed(2)} |`)
}
process.exit(rows.every(([, base, last]) => last <= base * MAX_RATIO) ? 0 : 1)
