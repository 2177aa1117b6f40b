import { CupelError } from '../errors.ts'
import type { Storage } from '../storage/storage.ts'
import { unknownCommit, type Catalog, type TableName } from './catalog.ts'
import { firstMetadata, formatMetadata, parseMetadata, type TableDefinition, type TableMetadata } from './metadata.ts'
import { packHistory } from './packed-history.ts'
import { applyCommit, type TableCommit } from './updates.ts'

/** How many metadata files are kept besides the newest. */
const PREVIOUS_VERSIONS = 20

interface Version {
  number: number
  tag: string
  metadata: TableMetadata
}

/**
 * A catalog that is only files: whoever creates `metadata/v<N+1>.metadata.json` has committed.
 *
 * Old versions are deleted, so a missing N+1 alone proves nothing: a writer that stalled for long could create it a
 * second time. But they are deleted strictly oldest first. So if N is still the same file afterwards, N+1 has never
 * been deleted, and both loading and committing end with that check.
 */
export class FileCatalog implements Catalog {
  readonly #storage: Storage
  readonly #warehouse: string
  /** The newest version seen, by table location. */
  readonly #seen = new Map<string, Version>()
  /** Folders that were found to hold a table. Asking each again would make a list cost a request for every table. */
  readonly #listed = new Set<string>()

  constructor(storage: Storage, warehouseUri: string) {
    this.#storage = storage
    this.#warehouse = warehouseUri
  }

  async load(table: TableName): Promise<TableMetadata | undefined> {
    return (await this.#newest(this.#location(table)))?.metadata
  }

  async create(table: TableName, definition: TableDefinition): Promise<TableMetadata> {
    const location = this.#location(table)
    for (;;) {
      const existing = await this.#newest(location)
      if (existing) return existing.metadata
      await this.#storage.create(versionUri(location, 1), bytesOf(firstMetadata(location, definition)))
    }
  }

  async commit(table: TableName, commit: TableCommit): Promise<TableMetadata> {
    const location = this.#location(table)
    const base = await this.#newest(location)
    if (!base) throw new CupelError('commit-conflict', `The table at ${location} has been deleted`)
    const replaced = {
      'timestamp-ms': base.metadata['last-updated-ms'],
      'metadata-file': versionUri(location, base.number),
    }
    const log = [...base.metadata['metadata-log'], replaced].slice(-PREVIOUS_VERSIONS)
    const metadata = { ...applyCommit(base.metadata, commit), 'metadata-log': log }

    const version = await this.#claimNext(location, base, metadata).catch((cause: unknown) => {
      throw unknownCommit(location, cause)
    })
    if (!version) throw new CupelError('commit-conflict', `Another writer changed ${location}`, { retryable: true })
    this.#seen.set(location, version)
    // The commit stands whatever happens to these two, and the next one makes up for them.
    await Promise.allSettled([
      this.#writeHint(location, version.number),
      this.#deleteBefore(location, version.number - PREVIOUS_VERSIONS),
    ])
    return version.metadata
  }

  async list(layer: string): Promise<string[]> {
    const folder = `${this.#warehouse}/${folderName(layer)}`
    const isTable = async (location: string): Promise<unknown> =>
      this.#listed.has(location) ||
      (((await this.#storage.tag(hintUri(location))) || (await this.#newestListed(location))) &&
        this.#listed.add(location))
    const names = await this.#storage.list(folder)
    const found = await Promise.all(names.map((name) => isTable(`${folder}/${name}`)))
    return names.filter((_, index) => found[index]).sort()
  }

  #location({ layer, name }: TableName): string {
    return `${this.#warehouse}/${folderName(layer)}/${folderName(name)}`
  }

  /** Undefined if another writer came first. */
  async #claimNext(location: string, base: Version, metadata: TableMetadata): Promise<Version | undefined> {
    const number = base.number + 1
    if (!(await this.#storage.create(versionUri(location, number), bytesOf(metadata)))) return undefined
    const tag = await this.#tag(location, number)
    if (tag && (await this.#tag(location, base.number)) === base.tag)
      return { number, tag, metadata: packHistory(metadata) }
    // Either this is a second N+1, or the first and long since succeeded. Both may go, but never a table's newest.
    if ((await this.#newestListed(location)) > number + 1) await this.#deleteBefore(location, number + 1)
    throw new Error('the table moved far ahead meanwhile')
  }

  /** The hint is for other readers. It may lag or, after a race, be far behind, so it is never the starting point. */
  async #newest(location: string): Promise<Version | undefined> {
    for (let seen = this.#seen.get(location); ; seen = undefined) {
      const start = seen?.number ?? (await this.#newestListed(location))
      if (start === 0) return void this.#listed.delete(location)
      const startTag = seen?.tag ?? (await this.#tag(location, start))
      let number = start
      while (await this.#tag(location, number + 1)) number++
      const version = seen?.number === number ? seen : await this.#read(location, number)
      if (!version || (await this.#tag(location, start)) !== startTag) continue
      if (version !== seen) {
        this.#seen.set(location, version)
        // A reader may lack the right to write.
        await this.#repairHint(location, number).catch(() => {})
      }
      return version
    }
  }

  async #newestListed(location: string): Promise<number> {
    const names = await this.#storage.list(`${location}/metadata`, 'v')
    return names.reduce((newest, name) => Math.max(newest, versionIn(name)), 0)
  }

  async #read(location: string, number: number): Promise<Version | undefined> {
    const uri = versionUri(location, number)
    const tag = await this.#storage.tag(uri)
    const bytes = await this.#storage.read(uri)
    if (!tag || !bytes) return undefined
    const metadata = parseMetadata(bytes.toString(), uri)
    // A copy of a table still points at the original's files. Another path to the same folder is fine.
    if (metadata.location !== location && (await this.#tag(metadata.location, number)) !== tag) {
      throw new CupelError('unsupported-table', `The table at ${location} was created at ${metadata.location}`, {
        hint: 'Iceberg stores absolute paths. Move the warehouse back, or leave a symbolic link to it at the old path.',
      })
    }
    return { number, tag, metadata: packHistory(metadata) }
  }

  #tag(location: string, number: number): Promise<string | undefined> {
    return this.#storage.tag(versionUri(location, number))
  }

  async #repairHint(location: string, number: number): Promise<void> {
    const hint = await this.#storage.read(hintUri(location))
    if (hint?.toString() !== String(number)) await this.#writeHint(location, number)
  }

  /** Looks ahead afterwards, in case it has just overwritten the hint of a faster writer. */
  async #writeHint(location: string, number: number): Promise<void> {
    do await this.#storage.write(hintUri(location), Buffer.from(String(number)))
    while (await this.#tag(location, ++number))
  }

  async #deleteBefore(location: string, firstKept: number): Promise<void> {
    let oldest = firstKept
    while (oldest > 1 && (await this.#tag(location, oldest - 1))) oldest--
    for (; oldest < firstKept; oldest++) await this.#storage.delete(versionUri(location, oldest))
  }
}

/** The file that holds this metadata, which follows the last one in its log. */
export function metadataLocation({ location, 'metadata-log': log }: TableMetadata): string {
  return versionUri(location, versionIn(log.at(-1)?.['metadata-file'] ?? '') + 1)
}

const versionIn = (path: string): number => Number(/(?:^|\/)v(\d+)\.metadata\.json$/.exec(path)?.[1] ?? 0)
const versionUri = (location: string, number: number): string => `${location}/metadata/v${number}.metadata.json`
const hintUri = (location: string): string => `${location}/metadata/version-hint.text`
const bytesOf = (metadata: TableMetadata): Buffer => Buffer.from(formatMetadata(metadata))

export function folderName(name: string): string {
  if (!/^\.{0,2}$|[/\\\p{Cc}]/u.test(name) && Buffer.byteLength(name) <= 255) return name
  throw new CupelError('bad-input', `${JSON.stringify(name)} cannot name a table, because it cannot name a folder`, {
    hint: 'Use a name of at most 255 bytes, without slashes or control characters.',
  })
}
