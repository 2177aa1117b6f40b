import fc from 'fast-check'
import { expect, onTestFinished, test, vi } from 'vitest'
import { Compactor } from '../../src/table/compactor.ts'
import { DeletedRows } from '../../src/table/deleted-rows.ts'
import { Feed } from '../../src/table/feed.ts'
import { scratchLake } from '../support/lake.ts'

async function scratchTable() {
  const scratch = await scratchLake()
  const { lake } = scratch
  const database = await Feed.openDatabase({ memoryLimitMb: 256 })
  onTestFinished(() => database.close())
  const deleted = new DeletedRows(lake, database)
  /** Compares what it lets through with a scan. */
  async function check(table, files, pick = (data) => data) {
    files ??= await table.files(table.snapshot())
    const candidates = pick(files.data)
    using sifter = await deleted.sifter(files, table.ancestors(), candidates)
    const wanted = `WHERE _file IN (${[-1, ...candidates.map((file) => files.data.indexOf(file))]})`
    const scan = (deletes) => lake.scan(table, { files: { ...files, deletes }, positions: true })
    const ids = (rows) => database.all(`SELECT id FROM (${rows}) ORDER BY id`)
    expect(await ids(sifter.live(`(FROM ${await scan([])} ${wanted})`))).toEqual(
      await ids(`FROM ${await scan(files.deletes)} ${wanted}`),
    )
  }
  const empty = await lake.create('silver', 't', { columns: [{ name: 'id', type: 'long' }] })
  return { ...scratch, check, table: await scratch.append(empty, 'SELECT range AS id FROM range(101)') }
}

const step = fc.tuple(
  fc.constantFrom('append', 'delete', 'delete', 'draft', 'compact', 'roll back'),
  fc.nat(10),
  fc.constantFrom('all', 'all', 'newest', 'none'),
)
const PICKS = { all: (data) => data, newest: (data) => data.slice(-1), none: () => [] }

test('its rows are those of a scan, through commits, dropped drafts, compactions and rollbacks', async () => {
  const histories = fc.asyncProperty(fc.array(step, { minLength: 14, maxLength: 14 }), async (steps) => {
    const { lake, check, append, deleteWhere, deletesWhere, table: first } = await scratchTable()
    const versions = [first]
    for (const [index, [kind, number, pick]] of steps.entries()) {
      let table = versions.at(-1)
      const some = `id % 23 = ${number}`
      if (kind === 'append') table = await append(table, `SELECT range + ${1000 * (index + 1)} AS id FROM range(45)`)
      if (kind === 'delete') table = await deleteWhere(table, some)
      if (kind === 'compact') table = (await new Compactor(lake).step(table, true)) ?? table
      if (kind === 'draft') {
        const { data, deletes } = await table.files(table.snapshot())
        await check(table, { data, deletes: [...deletes, ...(await deletesWhere(table, some))] })
      }
      if (kind === 'roll back') {
        const id = versions[number % versions.length].snapshot()['snapshot-id']
        const updates = [{ action: 'set-snapshot-ref', 'ref-name': 'main', type: 'branch', 'snapshot-id': id }]
        await lake.memory.commit(table.name, { requirements: [], updates })
        table = await lake.load('silver', 't')
      }
      versions.push(table)
      await check(table, undefined, PICKS[pick])
    }
  })
  await fc.assert(histories, { seed: 7, numRuns: 12 })
})

test('a delete file is read once, however many batches follow', async () => {
  const { lake, check, deleteWhere, table: first } = await scratchTable()
  const reads = vi.spyOn(lake, 'pathList')
  let table = first
  for (const id of [1, 2, 3, 4]) await check((table = await deleteWhere(table, `id = ${id}`)))
  expect(reads).toHaveBeenCalledTimes(4)
})
