/**
 * Past snapshots are nearly all of a table's metadata, and a quiet table needs only its branches' heads. Kept as
 * objects, those of 500 tables would take half of a worker's memory. So they are kept compressed while nobody uses them.
 */
import { deserialize, serialize } from 'node:v8'
import { zstdCompressSync, zstdDecompressSync } from 'node:zlib'
import type { Snapshot, TableMetadata } from './metadata.ts'

type History = Pick<TableMetadata, 'snapshots' | 'snapshot-log'>
type ById = Map<bigint, Snapshot>

const headsOf = new WeakMap<TableMetadata, ById>()
const indexOf = new WeakMap<Snapshot[], ById>()
/** Whoever holds a snapshot holds its history, and so is never given a second object for the same snapshot. */
const historyOf = new WeakMap<Snapshot | Snapshot[], History>()

const byId = (snapshots: Snapshot[]): ById => new Map(snapshots.map((each) => [each['snapshot-id'], each]))

/** The same metadata, to any reader. */
export function packHistory(metadata: TableMetadata): TableMetadata {
  const { snapshots, 'snapshot-log': log } = metadata
  const headIds = new Set(Object.values(metadata.refs).map((ref) => ref['snapshot-id']))
  const heads = byId(structuredClone(snapshots.filter((each) => headIds.has(each['snapshot-id']))))
  // A copy, since the result is a part of a much larger buffer.
  const unpack = unpacker(new Uint8Array(zstdCompressSync(serialize({ snapshots, 'snapshot-log': log }))), heads)
  const packed = Object.defineProperties(
    { ...metadata },
    { snapshots: getter(unpack, 'snapshots'), 'snapshot-log': getter(unpack, 'snapshot-log') },
  )
  headsOf.set(packed, heads)
  return packed
}

/** It unpacks nothing for a head. */
export function snapshotIn(metadata: TableMetadata, id: bigint): Snapshot | undefined {
  const head = headsOf.get(metadata)?.get(id)
  if (head) return head
  const { snapshots } = metadata
  if (!indexOf.has(snapshots)) indexOf.set(snapshots, byId(snapshots))
  return indexOf.get(snapshots)!.get(id)
}

/** These two are functions of their own because a closure keeps all that its neighbours use. */
function getter(unpack: () => History, key: keyof History): PropertyDescriptor {
  return { get: () => unpack()[key] }
}

function unpacker(bytes: Uint8Array, heads: ById): () => History {
  let unpacked: WeakRef<History> | undefined
  return () => {
    let history = unpacked?.deref()
    if (history) return history
    history = deserialize(zstdDecompressSync(bytes)) as History
    for (const each of [history.snapshots, ...history.snapshots]) historyOf.set(each, history)
    history.snapshots.forEach((each, at, all) => (all[at] = heads.get(each['snapshot-id']) ?? each))
    unpacked = new WeakRef(history)
    return history
  }
}
