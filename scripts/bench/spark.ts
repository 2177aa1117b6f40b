import { join } from 'node:path'
import { installJars } from '../stack/java.ts'
import { installReaders } from '../stack/readers.ts'
import { measure, type Contender, type Command } from './contenders.ts'
import { readBytes, readTotals } from './totals.ts'

/** Spark itself comes with pyspark. */
const GROUPS_IN_PYSPARK = [
  'org.apache.hadoop',
  'org.scala-lang',
  'org.scala-lang.modules',
  'org.slf4j',
  'org.xerial.snappy',
]

export async function sparkJob(warehouse: string, ...args: string[]): Promise<Command> {
  const [python, icebergJars] = await installReaders()
  const kafkaJars = await installJars(
    'spark-kafka',
    ['org.apache.spark:spark-sql-kafka-0-10_2.13:4.1.1'],
    GROUPS_IN_PYSPARK,
  )
  const classPath = [icebergJars, kafkaJars].map((jars) => join(jars, '*')).join(':')
  const environment = [`SPARK_JOB_CLASS_PATH=${classPath}`, 'SPARK_LOCAL_IP=127.0.0.1', `PYSPARK_PYTHON=${python}`]
  return ['env', [...environment, python, '-B', join(import.meta.dirname, 'spark_job.py'), warehouse, ...args]]
}

/** Timed by the job itself, as Flink is. Its JVM is no child of the measured process, so its memory is not known. */
export const spark: Contender = {
  name: 'Spark',
  attempts: 1,
  async *run({ brokers, name }, warehouse) {
    for (const [job, ...args] of [
      [this.name, 'catch-up', brokers.join(), name],
      ['then compacted', 'compact'],
    ]) {
      const { lastLine } = await measure(...(await sparkJob(warehouse, ...args)))
      const [totals] = await readTotals('duckdb', warehouse, ['orders'])
      yield { job: job!, seconds: Number(lastLine), totals: totals!, ...(await readBytes(warehouse)) }
    }
  },
}
