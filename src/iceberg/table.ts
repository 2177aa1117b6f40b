import type { TableName } from './catalog.ts'
import type { TableFiles } from './data-file.ts'
import type { ManifestStore } from './manifest-store.ts'
import { MAIN, type Snapshot, type TableMetadata } from './metadata.ts'
import { snapshotIn } from './packed-history.ts'
import { currentSchema, type Schema } from './schema.ts'

export { longBounds, type DataFile, type TableFiles } from './data-file.ts'

/** A table as it was when loaded. A commit gives a new one. */
export class Table {
  readonly name: TableName
  readonly metadata: TableMetadata
  readonly schema: Schema
  readonly properties: Record<string, string>
  readonly #store: ManifestStore
  #pretended: TableFiles | undefined

  constructor(name: TableName, metadata: TableMetadata, store: ManifestStore) {
    this.name = name
    this.metadata = metadata
    this.schema = currentSchema(metadata)
    this.properties = metadata.properties
    this.#store = store
  }

  /** With those that delete files hide. */
  get storedRows(): number {
    return Number(this.snapshot()?.summary['total-records'] ?? 0)
  }

  /** The head of a branch, or undefined before its first commit. */
  snapshot(branch: string = MAIN): Snapshot | undefined {
    return this.snapshotById(this.metadata.refs[branch]?.['snapshot-id'])
  }

  snapshotById(id: bigint | undefined): Snapshot | undefined {
    return id === undefined ? undefined : snapshotIn(this.metadata, id)
  }

  /** The table as it was when this snapshot was the head of main. It is for reading only. */
  at(snapshot: Snapshot): Table {
    const id = snapshot['snapshot-id']
    const metadata: TableMetadata = {
      ...this.metadata,
      'current-snapshot-id': id,
      'current-schema-id': snapshot['schema-id'] ?? this.schema['schema-id'],
      refs: { [MAIN]: { type: 'branch', 'snapshot-id': id } },
    }
    return new Table(this.name, metadata, this.#store)
  }

  /** The table as it would be with these files on main, and these properties. It is for reading only. */
  withFiles(files: TableFiles, properties: Record<string, string>): Table {
    const metadata = { ...this.metadata, properties: { ...this.properties, ...properties } }
    const table = new Table(this.name, metadata, this.#store)
    table.#pretended = files
    return table
  }

  /** A branch's snapshots from its head back, as far as the first that has expired. */
  *ancestors(branch: string = MAIN): Generator<Snapshot> {
    for (let each = this.snapshot(branch); each; each = this.snapshotById(each['parent-snapshot-id'])) yield each
  }

  /** The live files of a snapshot, in the order in which they were added. No snapshot has no files. */
  async files(snapshot: Snapshot | undefined): Promise<TableFiles> {
    if (this.#pretended && snapshot === this.snapshot()) return this.#pretended
    const entries = await this.#store.entries(await this.#store.manifests(snapshot))
    const { data = [], deletes = [] } = Object.groupBy(
      entries.map((entry) => entry.file),
      (file) => file.content,
    )
    return { data, deletes }
  }

  /**
   * The value last committed under a key. Snapshots come first, because a rollback takes them back with the rows.
   * Other engines' snapshots do not carry the key, and expiry may leave only the copy in the properties.
   */
  state(key: string): string | undefined {
    for (const snapshot of this.ancestors()) {
      const value = snapshot.summary[key]
      if (value !== undefined) return value
    }
    return this.properties[key]
  }

  toString(): string {
    return `${this.name.layer}.${this.name.name}`
  }
}
