import { Command, InvalidArgumentError, Option } from 'commander'
import { installKcat } from '../stack/kcat.ts'
import { changeToAnswer } from './answer/main.ts'
import { cupelOnDisk, cupelOnS3 } from './cupel.ts'
import { flink } from './flink.ts'
import { race, type Result } from './race.ts'
import { report } from './report.ts'
import { spark } from './spark.ts'
import { goWide } from './wide/main.ts'
import type { Form } from './workload.ts'

const FORMS: Form[] = ['plain', 'schema', 'avro']
const FULL_SNAPSHOT_ROWS = { plain: 1_000_000, schema: 400_000, avro: 1_000_000 }
const CHANGES_PER_SNAPSHOT_ROW = 4

function parseScale(text: string): number {
  const scale = Number(text)
  if (!Number.isFinite(scale) || scale <= 0) throw new InvalidArgumentError('Give a number above 0, such as 0.1.')
  return scale
}

function parseSeed(text: string): number {
  if (!/^\d{1,9}$/.test(text)) throw new InvalidArgumentError('Give a whole number of up to 9 digits.')
  return Number(text)
}

const { only, scale, seed, peer, quick } = new Command('npm run bench --')
  .description('Times Cupel and Flink as they turn a backlog of Debezium events into Bronze and Silver.')
  .addOption(new Option('--only <workload>', 'run one workload').choices([...FORMS, 'answer', 'wide']))
  .option('--scale <factor>', 'multiply the number of events', parseScale, 1)
  .option('--seed <number>', 'choose another sequence of changes', parseSeed, 1)
  .option('--no-peer', 'leave out Flink and Spark')
  .option('--quick', 'only catch up, against Flink and on the local disk')
  .parse()
  .opts<{ only?: Form | 'answer' | 'wide'; scale: number; seed: number; peer: boolean; quick?: true }>()

// An orderly exit ends the broker and removes its data.
process.on('SIGINT', () => process.exit(130))

await installKcat()
if (only === 'answer') console.log(await changeToAnswer(scale, peer))
else if (only === 'wide') console.log(await goWide(scale, seed))
else console.log(report((await Array.fromAsync(only ? [only] : FORMS, catchUp)).flat()))

function catchUp(form: Form): Promise<Result[]> {
  const snapshotRows = Math.ceil(FULL_SNAPSHOT_ROWS[form] * scale)
  const workload = { form, snapshotRows, changes: snapshotRows * CHANGES_PER_SNAPSHOT_ROW, seed }
  const isThorough = form === 'plain' && !quick
  const peers = [peer && form !== 'avro' && flink, peer && isThorough && spark]
  const contenders = [...peers, cupelOnDisk(isThorough), isThorough && cupelOnS3]
  return race(
    workload,
    contenders.filter((each) => each !== false),
  )
}
