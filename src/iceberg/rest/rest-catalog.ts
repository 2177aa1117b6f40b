import { randomBytes } from 'node:crypto'
import type { CatalogOptions, S3Options } from '../../config/lake-options.ts'
import { CupelError } from '../../errors.ts'
import type { PatienceOptions } from '../../storage/patience.ts'
import type { S3Clients } from '../../storage/s3-clients.ts'
import { fullName, unknownCommit, type Catalog, type TableName } from '../catalog.ts'
import { folderName } from '../file-catalog.ts'
import { checkedMetadata, parseExact, type TableDefinition, type TableMetadata } from '../metadata.ts'
import { packHistory } from '../packed-history.ts'
import type { TableCommit } from '../updates.ts'
import { RestClient } from './client.ts'
import { inJavaDialect } from './dialect.ts'
import { bodyOf, type Reply } from './http.ts'
import { grantIn, type Vended } from './vended.ts'

/** The server writes the metadata files, and would otherwise keep one for every commit. */
const NEW_TABLE_PROPERTIES = {
  'format-version': '2',
  'write.metadata.delete-after-commit.enabled': 'true',
  'write.metadata.previous-versions-max': '20',
}

export interface Surroundings {
  warehouseUri: string
  s3?: S3Options | undefined
  /** Takes the vended credentials. */
  clients?: S3Clients | undefined
  patience?: PatienceOptions | undefined
}

interface Seen {
  metadata: TableMetadata
  file: string | undefined
  etag: string | null
  token: string | undefined
}

/** A catalog server that speaks Iceberg's REST protocol. Each layer is a namespace. */
export class RestCatalog implements Catalog {
  readonly #options: CatalogOptions
  readonly #surroundings: Surroundings
  readonly #client: RestClient
  readonly #headers: Record<string, string>
  /** By layer and name. */
  readonly #seen = new Map<string, Seen>()

  constructor(options: CatalogOptions, surroundings: Surroundings) {
    this.#options = options
    this.#surroundings = surroundings
    this.#client = new RestClient(options, surroundings.s3, surroundings.patience)
    this.#headers = options.vended_credentials ? { 'x-iceberg-access-delegation': 'vended-credentials' } : {}
  }

  load(table: TableName): Promise<TableMetadata | undefined> {
    return this.#load(table, this.#seen.get(fullName(table)))
  }

  async create(
    table: TableName,
    { schema, spec, properties }: TableDefinition,
    location?: string,
  ): Promise<TableMetadata> {
    // A renamed table keeps its folder. Were a new table to share it, each would take the other's files for orphans.
    const folder = `${table.layer}/${folderName(table.name).slice(0, 200)}-${randomBytes(4).toString('hex')}`
    const body = {
      name: table.name,
      ...(!this.#options.managed_locations && { location: location ?? `${this.#surroundings.warehouseUri}/${folder}` }),
      schema,
      'partition-spec': spec,
      properties: { ...NEW_TABLE_PROPERTIES, ...properties },
    }
    await this.#ensureNamespace(table.layer)
    const reply = await this.#client.call(this.#tables(table.layer), { body, headers: this.#headers, expect: [409] })
    const metadata = reply.status === 409 ? await this.load(table) : this.#take(table, reply)
    if (metadata) return metadata
    throw new CupelError(
      'unsupported-table',
      `The catalog has something named ${fullName(table)} that is not a table`,
      {
        hint: 'Rename it, or set catalog.namespace_prefix.',
      },
    )
  }

  async commit(table: TableName, commit: TableCommit): Promise<TableMetadata> {
    const known = this.#seen.get(fullName(table))?.metadata ?? (await this.load(table))
    if (!known) throw new CupelError('commit-conflict', `The table ${fullName(table)} has been deleted`)
    this.#refuseElsewhere(table, known)
    let isInDoubt = false
    try {
      const reply = await this.#client.call([...this.#tables(table.layer), table.name], {
        body: inJavaDialect(commit, known),
        token: this.#seen.get(fullName(table))?.token,
        expect: [404, 409],
        // Of two copies only one can land, but the other's refusal then proves nothing.
        onRepeat: () => (isInDoubt = true),
      })
      if (reply.status >= 400)
        throw new CupelError('commit-conflict', `Another writer changed ${fullName(table)}`, { retryable: true })
      isInDoubt = true
      return this.#take(table, reply)
    } catch (error) {
      throw isInDoubt ? unknownCommit(fullName(table), error) : error
    }
  }

  /** Forgets the table, if it exists, and leaves its files. */
  async drop(table: TableName): Promise<void> {
    await this.#client.call([...this.#tables(table.layer), table.name], {
      method: 'DELETE',
      query: { purgeRequested: 'false' },
      expect: [404],
    })
    this.#seen.delete(fullName(table))
  }

  /** Does nothing if `from` is gone or `to` exists, so only loading `to` shows the outcome. */
  async rename(from: TableName, to: TableName): Promise<void> {
    const [source, destination] = [from, to].map(({ layer, name }) => ({ namespace: [this.#namespace(layer)], name }))
    await this.#ensureNamespace(to.layer)
    await this.#client
      .call(['tables', 'rename'], { body: { source, destination }, expect: [404, 409] })
      .catch((error: unknown) => {
        throw error instanceof CupelError && !error.retryable ? error : unknownCommit(fullName(to), error)
      })
    this.#seen.delete(fullName(from))
  }

  async list(layer: string): Promise<string[]> {
    const names: string[] = []
    for (let query: Record<string, string> | undefined = {}; query;) {
      const reply: Reply = await this.#client.call(this.#tables(layer), { query, expect: [404] })
      if (reply.status === 404) return []
      const page = bodyOf<{ identifiers?: { name: string }[]; 'next-page-token'?: string | null }>(reply)
      names.push(...(page.identifiers ?? []).map(({ name }) => name))
      query = page['next-page-token'] ? { pageToken: page['next-page-token'] } : undefined
    }
    return names.sort()
  }

  /** With `seen`, the server may answer that nothing has changed, and then vends nothing. */
  async #load(table: TableName, seen?: Seen): Promise<TableMetadata | undefined> {
    const headers = { ...this.#headers, ...(seen?.etag && { 'if-none-match': seen.etag }) }
    const reply = await this.#client.call([...this.#tables(table.layer), folderName(table.name)], {
      headers,
      expect: [304, 404],
    })
    if (reply.status === 404) return undefined
    return reply.status === 304 ? seen!.metadata : this.#take(table, reply)
  }

  #take(table: TableName, reply: Reply): TableMetadata {
    const last = this.#seen.get(fullName(table))
    // Mostly nothing has changed.
    const { 'metadata-location': file, ...vended } = bodyOf<Vended & { 'metadata-location'?: string }>(reply)
    const metadata =
      file && file === last?.file
        ? last.metadata
        : packHistory(checkedMetadata(bodyOf<{ metadata: unknown }>(reply, parseExact).metadata, fullName(table)))
    const token = vended.config ? vended.config['token'] : last?.token
    this.#seen.set(fullName(table), { metadata, file, etag: reply.headers.get('etag'), token })

    const grant = this.#options.vended_credentials && grantIn(vended, metadata.location)
    if (grant) this.#surroundings.clients?.grant(metadata.location, { ...grant, renew: () => this.#load(table) })
    return metadata
  }

  /** An account may have the right to create tables and not namespaces, so it asks first. */
  async #ensureNamespace(layer: string): Promise<void> {
    const namespace = this.#namespace(layer)
    if ((await this.#client.call(['namespaces', namespace], { expect: [404] })).status !== 404) return
    await this.#client.call(['namespaces'], { body: { namespace: [namespace], properties: {} }, expect: [409] })
  }

  /** Otherwise a second config that shares the catalog would write into the first one's tables. */
  #refuseElsewhere(table: TableName, { location }: TableMetadata): void {
    const { warehouseUri } = this.#surroundings
    if (this.#options.managed_locations || location.startsWith(`${warehouseUri}/`)) return
    throw new CupelError(
      'unsupported-table',
      `The catalog's ${fullName(table)} is at ${location}, outside ${warehouseUri}`,
      {
        hint: 'If it belongs to another warehouse, set catalog.namespace_prefix. If the catalog put it there, set catalog.managed_locations.',
      },
    )
  }

  #namespace(layer: string): string {
    return `${this.#options.namespace_prefix ?? ''}${layer}`
  }

  #tables(layer: string): string[] {
    return ['namespaces', this.#namespace(layer), 'tables']
  }
}
