/**
 * Merges a staged batch into a draft. For nearly every key the last record is plainly the newest and whole, and SQL
 * alone replaces the key's row by it. The other keys go through the fold, which gives the same for the plain ones.
 */

import { OWN_NAMES } from './columns.ts'
import { PLACES } from './draft.ts'
import { inParts, isInPart, isSameKey, keySlots, type Part } from './keys.ts'
import { applyPatches } from './patches.ts'
import { foldPool, type MergeJob, type Pool } from './pool.ts'
import { recallHistory } from './recall.ts'
import { IS_DELETE, IS_IN_ORDER } from './staging.ts'
import { EACH_LINK, HAS_LINKS } from './version.ts'

const SCRATCH_TABLES = ['touched', 'found', 'rare_keys', 'links', 'pool', 'folded']

export interface Counts {
  /** Records that were older than their key's row. */
  outdated: number
  /** MongoDB updates that found no document. */
  orphans: number
}

export async function merge(job: MergeJob): Promise<Counts> {
  const total = { outdated: 0, orphans: 0 }
  await inParts(job.draft, async (part) => {
    const { outdated, orphans } = await mergePart(job, part)
    total.outdated += outdated
    total.orphans += orphans
  })
  await job.draft.shed()
  return total
}

async function mergePart(job: MergeJob, part: Part): Promise<Counts> {
  const {
    workshop: { database, locator },
    draft,
    batch: { contract, hasPatches },
  } = job
  const isMultiset = contract.key!.length === 0
  const pool: Pool = { ...job, part, database, isMultiset, keys: isMultiset ? draft.slots : keySlots(contract) }
  try {
    await groupByKey(pool)
    const tag = isMultiset ? 'NULL::INTEGER' : 'CASE WHEN _memo IS NULL THEN _kafka_partition END'
    await locator.locate(draft, { keys: pool.keys, columns: ['_memo', '_kafka_partition'], condition: 'true', tag })
    const hasRare = await fillPool(pool)
    const orphans = hasRare && hasPatches ? await applyPatches(pool) : 0
    const outdated = hasRare ? await foldPool(pool) : 0

    await write(pool, hasRare)
    return { outdated, orphans }
  } finally {
    await database.run(SCRATCH_TABLES.map((table) => `DROP TABLE IF EXISTS ${table};`).join(''))
  }
}

/** Replaces the rows that were found by each plain key's last record, and by what the fold made of the others. */
async function write(pool: Pool, hasRare: boolean): Promise<void> {
  const { draft, batch, keys } = pool
  // Most keys have one record, so it is the others that are looked up.
  const isRare = hasRare ? 'last_row IN (FROM rare_keys)' : 'false'
  const contested = `(SELECT ${keys.join(', ')}, if(${isRare}, -1, last_row) AS winner FROM touched
    WHERE records > 1 OR ${isRare})`
  for (const place of PLACES) {
    if (!draft.isEmpty(place)) await draft.delete(place, `FROM found WHERE place = '${place}'`)
    const columns = `${draft.slots.join(', ')}, ${OWN_NAMES}`
    const plain = `SELECT ${columns} FROM ${stagedRows(pool, [place === 'main' ? batch.rows : batch.deletes])} a
      ANTI JOIN ${contested} b ON ${isSameKey(keys)} AND _row <> winner`
    const folded = `SELECT ${columns} FROM folded WHERE place = '${place}'`
    await draft.add(place, hasRare ? `${plain} UNION ALL ${folded}` : plain)
  }
}

/** A tombstone has no position, so nothing shows that it is from before a truncate. */
function stagedRows({ batch, draft, keys, part }: Pool, stagings = [batch.rows, batch.deletes]): string {
  return `(FROM (${stagings.map(({ relation }) => `FROM ${relation}`).join(' UNION ALL ')})
    WHERE (${draft.isSoft} OR _op = 'tombstone' OR NOT ${draft.isTruncated})
    AND ${isInPart(keys, part)})`
}

/** Fills `touched` with a row for each key. Its `tag` is its lane, which a plain stored row has too. */
async function groupByKey(pool: Pool): Promise<void> {
  const { database, keys, isMultiset } = pool
  const isPlain = isMultiset
    ? `records = 1 AND last_row & ${IS_DELETE} = 0`
    : `tag = max(_lane) AND tag >= 0 AND last_row & ${IS_IN_ORDER} > 0`
  await database.run(`CREATE TABLE touched AS
    SELECT ${keys.join(', ')}, count(*) AS records, max(_row) AS last_row, min(_lane) AS tag, ${isPlain} AS is_plain
    FROM ${stagedRows(pool)} GROUP BY ${keys.join(', ')}`)
}

/** Fills `pool` with the whole staged and stored rows of the keys that are not plain, if there are any. */
async function fillPool(pool: Pool): Promise<boolean> {
  const { database, draft, keys } = pool
  await database.run(`CREATE TABLE rare_keys AS
    SELECT last_row FROM touched WHERE NOT is_plain UNION SELECT last_row FROM found WHERE NOT is_alike`)
  if ((await database.all('FROM rare_keys LIMIT 1')).length === 0) return false

  await database.run(`CREATE TABLE pool AS SELECT 'staged' AS place, a.* EXCLUDE (_lane) FROM ${stagedRows(pool)} a
    SEMI JOIN (SELECT ${keys.join(', ')} FROM touched SEMI JOIN rare_keys USING (last_row)) b ON ${isSameKey(keys)}`)
  await poolStored(pool, 'SEMI JOIN rare_keys USING (last_row)')
  await recallHistory(pool)

  // A key change ties rows of other keys to these.
  await database.run(
    `CREATE TABLE links AS SELECT ${EACH_LINK} FROM pool WHERE ${HAS_LINKS} AND (_row >= 0 OR _op = 'handover')`,
  )
  if ((await database.all('FROM links LIMIT 1')).length === 0) return true
  for (const place of PLACES) {
    const linked = await pool.workshop.sieve.scan(draft, place, HAS_LINKS)
    if (!linked) continue
    await database.run(`INSERT INTO found SELECT DISTINCT '${place}', _file, _pos, NULL, false
      FROM (SELECT _file, _pos, ${EACH_LINK} FROM ${linked})
      SEMI JOIN links USING (link) ANTI JOIN (FROM found WHERE place = '${place}') USING (_file, _pos)`)
  }
  await poolStored(pool, 'WHERE last_row IS NULL')
  return true
}

/** Stored rows get numbers below zero, so that they sort before the staged ones. */
function poolStored({ draft }: Pool, selection: string): Promise<void> {
  return draft.fetch(
    `(SELECT place, _file, _pos, -1 - found.rowid AS _row FROM found ${selection})`,
    (rows) => `INSERT INTO pool SELECT place, _row, ${OWN_NAMES}, ${draft.slots.join(', ')} FROM ${rows}`,
  )
}
