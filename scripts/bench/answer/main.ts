// From producing a change until DuckDB returns a sum that includes it.
import assert from 'node:assert/strict'
import { once } from 'node:events'
import { writeFile } from 'node:fs/promises'
import { join } from 'node:path'
import { parseConfig } from '../../../src/config/load.ts'
import { Lake } from '../../../src/table/lake.ts'
import { clientOf } from '../../scale/topics.ts'
import { startKafka } from '../../stack/kafka.ts'
import { run, spawnChild } from '../../stack/processes.ts'
import { createTempDir } from '../../stack/temp.ts'
import type { Command } from '../contenders.ts'
import { configFor, cupel } from '../cupel.ts'
import { flinkJob } from '../flink.ts'
import { table } from '../report.ts'
import { sparkJob } from '../spark.ts'
import { Analyst, PATIENCE_MS, type Answer } from './analyst.ts'
import { PARTITIONS, sendSnapshot, Traffic } from './traffic.ts'

const ROWS = 10_000_000
const SECONDS = 300
const COMMIT_INTERVAL = '250ms'
/** Before the clock starts, each job gets a second of updates, and this long to start and to commit them. */
const START_MS = 150_000

interface Setting {
  brokers: string[]
  rows: number
  seconds: number
}

interface Job {
  name: string
  topic: string
  warehouse: string
  command: Command
}

/** The results as a Markdown table. */
export async function changeToAnswer(scale: number, hasPeers: boolean): Promise<string> {
  await using stack = new AsyncDisposableStack()
  const { brokers } = stack.adopt(await startKafka({ jvmArgs: ['-Xmx1g'] }), (kafka) => kafka.stop())
  const setting = { brokers, rows: Math.ceil(ROWS * scale), seconds: SECONDS * scale }
  const [own, sparks, flinks] = ['cupel', 'spark', 'flink'].map((name) => ({
    topic: `${name}.public.orders`,
    warehouse: createTempDir('answer'),
  })) as [Job, Job, Job]
  const admin = clientOf(brokers).admin()
  const topics = [own, sparks, flinks].map(({ topic }) => ({ topic, numPartitions: PARTITIONS }))
  await admin.createTopics({ topics, waitForLeaders: false }).finally(() => admin.disconnect())

  const { configFile, files } = await loadCupel(own, setting)
  const results = [await follow({ ...own, name: 'Cupel', command: cupel(configFile, 'run') }, setting)]
  if (!hasPeers) return table(results)
  // The peers start from a bulk load, which spares them the deletes that their jobs would write for a snapshot.
  for (const { warehouse } of [sparks, flinks]) await run(...(await sparkJob(warehouse, 'seed', ...files)))
  const sparkCommand = await sparkJob(sparks.warehouse, 'follow', brokers.join(), sparks.topic)
  results.push(await follow({ ...sparks, name: 'Spark', command: sparkCommand }, setting))
  const flinkCommand = await flinkJob(brokers.join(), flinks.topic, flinks.warehouse, 'follow')
  results.push(await follow({ ...flinks, name: 'Flink', command: flinkCommand }, setting))
  return table(results)
}

async function loadCupel(
  { topic, warehouse }: Job,
  { brokers, rows }: Setting,
): Promise<{ configFile: string; files: string[] }> {
  console.error(`answer: loading ${rows.toLocaleString('en')} rows`)
  await sendSnapshot(brokers, topic, rows)
  const config = {
    ...configFor({ brokers, name: topic, form: 'plain' }),
    warehouse,
    commit_interval: COMMIT_INTERVAL,
    http: { port: 0 },
  }
  const configFile = join(createTempDir('answer'), 'cupel.yaml')
  await writeFile(configFile, JSON.stringify({ ...config, commit_interval: undefined }))
  for (const args of [['run', '--until-idle'], ['maintain']]) await run(...cupel(configFile, ...args))
  await writeFile(configFile, JSON.stringify(config))
  const silver = (await (await Lake.open(parseConfig(config, warehouse))).load('silver', 'orders'))!
  return { configFile, files: (await silver.files(silver.snapshot())).data.map(({ path }) => path) }
}

/** It ends early at a query that takes a minute: that alone makes a minute the 99th percentile. */
async function follow(
  { name, topic, warehouse, command }: Job,
  { brokers, rows, seconds }: Setting,
): Promise<Record<string, string>> {
  console.error(`answer: running ${name}`)
  await using stack = new AsyncDisposableStack()
  const traffic = stack.use(new Traffic(brokers, topic, rows))
  const analyst = stack.use(await Analyst.open(join(warehouse, 'silver', 'orders')))
  const child = spawnChild(...command, { stdio: 'ignore' })
  const closed = once(child, 'close')
  stack.defer(async () => void (child.kill(), await closed))
  const hasAll = ({ updates }: Answer): boolean => traffic.sentMs.every(({ length }, at) => length === updates[at])

  await traffic.send(1)
  const hasStarted = await analyst.askUntil(hasAll, START_MS)
  assert.equal(child.exitCode, null, `${name} has ended`)
  const [startMs, gaveUp] = [Date.now(), new AbortController()]
  let isSent = false
  const sending = traffic.send(seconds, gaveUp.signal).then(() => (isSent = true))
  if (!hasStarted || !(await analyst.askUntil((answer) => isSent && hasAll(answer)))) gaveUp.abort()
  await sending
  for (const answer of analyst.answers) assert.equal(answer.rows, rows)
  return { job: name, ...figuresOf(traffic.sentMs, analyst.answers, startMs) }
}

/** A change that is never answered counts as a minute. Its commit is the one that the answering query read. */
function figuresOf(sentMs: number[][], answers: Answer[], startMs: number): Record<string, string> {
  const [toAnswer, toCommit] = [[], []] as [number[], number[]]
  for (const [partition, times] of sentMs.entries()) {
    let next = 0
    for (const [index, time] of times.entries()) {
      while (answers[next] && answers[next]!.updates[partition]! <= index) next++
      if (time < startMs) continue
      toAnswer.push(Math.min(PATIENCE_MS, (answers[next]?.answeredMs ?? Infinity) - time))
      if (answers[next]) toCommit.push(answers[next]!.committedMs - time)
    }
  }
  const queries = answers.filter(({ askedMs }) => askedMs >= startMs).map((each) => each.answeredMs - each.askedMs)
  const measures = { 'change to answer': toAnswer, 'to its commit': toCommit, query: queries }
  return Object.fromEntries(
    Object.entries(measures).flatMap(([label, times]) => {
      const sorted = Float64Array.from(times).sort()
      const at = (share: number): string =>
        times.length > 0 ? (sorted[Math.floor(share * times.length)]! / 1000).toFixed(2) : ''
      return [
        [`${label}, median s`, at(0.5)],
        [`${label}, p99 s`, at(0.99)],
      ]
    }),
  )
}
