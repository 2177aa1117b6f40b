import { join } from 'node:path'
import { classPath, installJars } from '../stack/java.ts'
import { measure, type Command, type Contender } from './contenders.ts'
import { readBytes, readTotals } from './totals.ts'

const FLINK_MODULES = [
  'clients',
  'table-api-java-bridge',
  'table-planner-loader',
  'table-runtime',
  'json',
  'connector-base',
  'connector-files',
]
const FLINK_JARS = [
  'org.apache.iceberg:iceberg-flink-runtime-2.1:1.12.0',
  ...FLINK_MODULES.map((module) => `org.apache.flink:flink-${module}:2.1.1`),
  'org.apache.flink:flink-connector-kafka:5.0.0-2.1',
  'org.apache.hadoop:hadoop-client-api:3.5.0',
  'org.apache.hadoop:hadoop-client-runtime:3.5.0',
  'org.slf4j:slf4j-simple:1.7.36',
]
const FLINK_JVM_ARGS = [
  '-Xmx6g',
  '-XX:+UseParallelGC',
  ...['nio', 'util', 'lang', 'time', 'util.concurrent.atomic'].map(
    (name) => `--add-opens=java.base/java.${name}=ALL-UNNAMED`,
  ),
]

export async function flinkJob(...args: string[]): Promise<Command> {
  const jars = await installJars('flink', FLINK_JARS)
  return ['java', [...FLINK_JVM_ARGS, ...classPath(jars), join(import.meta.dirname, 'FlinkJob.java'), ...args]]
}

/** Timed by the job itself, which leaves out the start of the JVM and the planning. */
export const flink: Contender = {
  name: 'Flink',
  // The job sometimes ends with records missing from its Bronze table.
  attempts: 3,
  async *run({ brokers, name, form }, warehouse) {
    const { cost, lastLine } = await measure(...(await flinkJob(brokers.join(), name, warehouse, form)))
    // DuckDB takes minutes over the equality deletes that Flink writes.
    const [totals] = await readTotals('spark', warehouse, ['orders'])
    yield { job: this.name, ...cost, seconds: Number(lastLine), totals: totals!, ...(await readBytes(warehouse)) }
  },
}
