import { randomUUID } from 'node:crypto'
import { CupelError, messageOf } from '../errors.ts'
import type { PartitionSpec } from './partition.ts'
import { fieldIds, type Schema } from './schema.ts'

export const MAIN = 'main'
/** In the summary of another branch's snapshot. Once its child has expired, nothing else tells it from main's. */
export const BRANCH_KEY = 'cupel.branch'

/** A table property. A table has it only once it needs more than format 1, so that earlier versions can go on with it. */
export const FORMAT_KEY = 'cupel.format'
/** The newest version of what Cupel stores. docs/format.md describes each. */
export const FORMAT_VERSION = 3

export interface Snapshot {
  'snapshot-id': bigint
  'parent-snapshot-id'?: bigint
  'sequence-number': number
  'timestamp-ms': number
  'manifest-list': string
  'schema-id'?: number
  summary: Record<string, string>
}

export interface SnapshotRef {
  'snapshot-id': bigint
  type: 'branch' | 'tag'
}

/** A metadata file as the spec spells it. Keys that other writers add are carried along untouched. */
export interface TableMetadata {
  'format-version': 2
  'table-uuid': string
  location: string
  'last-sequence-number': number
  'last-updated-ms': number
  'last-column-id': number
  schemas: Schema[]
  'current-schema-id': number
  'partition-specs': PartitionSpec[]
  'default-spec-id': number
  'last-partition-id': number
  'sort-orders': unknown[]
  'default-sort-order-id': number
  properties: Record<string, string>
  'current-snapshot-id'?: bigint
  snapshots: Snapshot[]
  refs: Record<string, SnapshotRef>
  'snapshot-log': { 'timestamp-ms': number; 'snapshot-id': bigint }[]
  'metadata-log': { 'timestamp-ms': number; 'metadata-file': string }[]
  statistics?: { 'snapshot-id': bigint }[]
  'partition-statistics'?: { 'snapshot-id': bigint }[]
}

export interface TableDefinition {
  schema: Schema
  spec: PartitionSpec
  properties: Record<string, string>
}

export function firstMetadata(location: string, { schema, spec, properties }: TableDefinition): TableMetadata {
  return {
    'format-version': 2,
    'table-uuid': randomUUID(),
    location,
    'last-sequence-number': 0,
    'last-updated-ms': Date.now(),
    'last-column-id': Math.max(...fieldIds(schema.fields)),
    schemas: [schema],
    'current-schema-id': schema['schema-id'],
    'partition-specs': [spec],
    'default-spec-id': spec['spec-id'],
    'last-partition-id': Math.max(999, ...spec.fields.map((field) => field['field-id'])),
    'sort-orders': [{ 'order-id': 0, fields: [] }],
    'default-sort-order-id': 0,
    properties,
    snapshots: [],
    refs: {},
    'snapshot-log': [],
    'metadata-log': [],
  }
}

/** Java refuses a table whose logs run backwards, so a clock that was set back must not show. */
export function nextTimestampMs(metadata: TableMetadata): number {
  return Math.max(Date.now(), metadata['last-updated-ms'] + 1)
}

export function parseMetadata(text: string, uri: string): TableMetadata {
  let parsed
  try {
    parsed = parseExact(text)
  } catch (cause) {
    throw new CupelError('storage', `${uri} is not Iceberg metadata: ${messageOf(cause)}`, {
      hint: 'Restore the file from a backup.',
      cause,
    })
  }
  return checkedMetadata(parsed, uri)
}

/** Refuses a table that this version must leave alone, and fills in what the spec makes optional. */
export function checkedMetadata(json: unknown, uri: string): TableMetadata {
  const parsed = json as Partial<TableMetadata> | null
  if (parsed?.['format-version'] !== 2) {
    throw new CupelError('unsupported-table', `${uri} has Iceberg format version ${parsed?.['format-version']}`, {
      hint: 'Cupel reads and writes version 2 only, and leaves this table alone. Move it out of the warehouse: a Silver or Gold table is then built anew.',
    })
  }
  const format = Number(parsed.properties?.[FORMAT_KEY] ?? 1)
  if (!(format <= FORMAT_VERSION)) {
    throw new CupelError('unsupported-table', `${uri} was written by a later Cupel, in its format ${format}`, {
      hint: `This one knows formats up to ${FORMAT_VERSION}, and leaves the table alone. Upgrade Cupel.`,
    })
  }
  const metadata = {
    properties: {},
    snapshots: [],
    refs: {},
    'snapshot-log': [],
    'metadata-log': [],
    ...parsed,
  } as TableMetadata
  const head = metadata['current-snapshot-id'] ?? -1n
  if (head === -1n) delete metadata['current-snapshot-id']
  else metadata.refs[MAIN] ??= { 'snapshot-id': head, type: 'branch' }
  return metadata
}

/** Snapshot ids, and any other integer that a double would round, come as bigints. */
export function parseExact(text: string): unknown {
  const root = { value: JSON.parse(text) as unknown }
  // A reviver takes ten times as long, and only other engines' ids need one.
  return convertIds(root) ? root.value : JSON.parse(text, keepInt64)
}

/** Returns false if a number may have been rounded. */
function convertIds(parent: Record<string, unknown>): boolean {
  for (const key in parent) {
    const value = parent[key]
    if (typeof value === 'object' && value !== null && !convertIds(value as Record<string, unknown>)) return false
    if (typeof value !== 'number' || !Number.isInteger(value)) continue
    if (!Number.isSafeInteger(value)) return false
    if (key.endsWith('snapshot-id')) parent[key] = BigInt(value)
  }
  return true
}

/** Metadata, or anything else that has snapshot ids. */
export function formatMetadata(metadata: unknown): string {
  const { rawJSON } = JSON as unknown as { rawJSON(text: string): unknown }
  return JSON.stringify(metadata, (_, value) => (typeof value === 'bigint' ? rawJSON(String(value)) : value))
}

function keepInt64(key: string, value: unknown, context?: { source: string }): unknown {
  if (typeof value !== 'number' || (Number.isSafeInteger(value) && !key.endsWith('snapshot-id'))) return value
  return /^-?\d+$/.test(context!.source) ? BigInt(context!.source) : value
}
