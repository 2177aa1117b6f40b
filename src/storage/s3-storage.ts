import { hash } from 'node:crypto'
import { createReadStream, createWriteStream, rmSync, statSync } from 'node:fs'
import { readFile } from 'node:fs/promises'
import { join } from 'node:path'
import type { Readable } from 'node:stream'
import { buffer } from 'node:stream/consumers'
import { pipeline } from 'node:stream/promises'
import * as s3 from '@aws-sdk/client-s3'
import { Upload } from '@aws-sdk/lib-storage'
import type { LakeOptions } from '../config/lake-options.ts'
import { CupelError } from '../errors.ts'
import { FileCache, type CachedFile } from './file-cache.ts'
import { Patience, type PatienceOptions } from './patience.ts'
import { Publishing } from './publishing.ts'
import { S3Clients } from './s3-clients.ts'
import { cacheFailure, explainS3, statusOf, type S3Failure } from './s3-failure.ts'
import { missingFile, type Storage, type StoredFile } from './storage.ts'

/** S3 takes 10,000 parts, so a file may have 80 GB. */
const PARTS = { partSize: 8 << 20, queueSize: 2 }

interface Place {
  Bucket: string
  Key: string
}

/** S3, or a store that speaks its protocol. DuckDB reads and writes copies in the local cache. */
export class S3Storage implements Storage {
  readonly clients: S3Clients
  readonly #endpoint: string
  readonly #cache: FileCache
  readonly #patience: Patience
  readonly #uploads = new Publishing()
  #hasAnswered = false

  constructor({ s3: options = {}, cache }: Pick<LakeOptions, 's3' | 'cache'>, patience?: PatienceOptions) {
    this.clients = new S3Clients(options)
    this.#endpoint = options.endpoint ?? ''
    this.#cache = onDisk(() => FileCache.open(cache))
    this.#patience = new Patience('S3', patience)
  }

  get localBytes(): number {
    return this.#cache.holdableBytes
  }

  async read(uri: string): Promise<Buffer | undefined> {
    await this.#uploads.of(uri)
    return this.#get(uri, buffer)
  }

  /** The ETag alone would be the same for a file that was deleted and written again. */
  async tag(uri: string): Promise<string | undefined> {
    const head = await this.#head(uri)
    return head && `${head.ETag}-${head.LastModified?.getTime()}`
  }

  async modifiedMs(uri: string): Promise<number | undefined> {
    return (await this.#head(uri))?.LastModified?.getTime()
  }

  async write(uri: string, bytes: Uint8Array): Promise<void> {
    await this.#call('write', uri, (client, place) => client.send(new s3.PutObjectCommand({ ...place, Body: bytes })))
  }

  async create(uri: string, bytes: Uint8Array): Promise<boolean> {
    let attempts = 0
    const isCreated = await this.#call('write', uri, (client, place) => {
      attempts++
      const put = new s3.PutObjectCommand({ ...place, Body: bytes, IfNoneMatch: '*' })
      return client.send(put).catch(unless((error) => statusOf(error) === 412))
    })
    if (isCreated) return true
    // What is in the way may be this very write, whose reply was lost.
    const found = await this.read(uri)
    if (found || attempts === 1) return found?.equals(bytes) ?? false
    throw new CupelError('storage', `Cannot tell who wrote ${uri}, which has been deleted since`)
  }

  async delete(uri: string): Promise<void> {
    await this.#uploads.abandon(uri)
    await this.#call('delete', uri, (client, place) => client.send(new s3.DeleteObjectCommand(place)))
    this.#cache.forget(this.#cacheName(uri))
  }

  async list(folderUri: string, prefix = ''): Promise<string[]> {
    const folder = placeOf(`${folderUri}/`)
    const names = new Set<string>()
    let token: string | undefined
    do {
      const request = { Bucket: folder.Bucket, Prefix: folder.Key + prefix, Delimiter: '/', ContinuationToken: token }
      const page = await this.#call('list', `${folderUri}/`, (client) =>
        client.send(new s3.ListObjectsV2Command(request)),
      )
      for (const { Key } of page.Contents ?? []) names.add(Key!.slice(folder.Key.length))
      for (const { Prefix } of page.CommonPrefixes ?? []) names.add(Prefix!.slice(folder.Key.length, -1))
      token = page.IsTruncated ? page.NextContinuationToken : undefined
    } while (token)
    // Consoles mark a folder by an object of its name.
    return [...names].filter((name) => name !== '')
  }

  hasRoomFor(files: StoredFile[]): boolean {
    return this.#cache.hasRoomFor(files.map((file) => this.#cached(file)))
  }

  localPaths(files: StoredFile[], hold: DisposableStack): Promise<string[]> {
    return Promise.all(files.map((file) => this.#cache.hold(this.#cached(file), hold))).catch((error: Error) => {
      throw error instanceof CupelError ? error : cacheFailure(error)
    })
  }

  dropCopies(tableId: string, occasion: number): void {
    onDisk(() => this.#cache.clearOnce(`${this.#cacheName(tableId)}-${occasion}`))
  }

  async stagingFolder(): Promise<string> {
    onDisk(() => this.#cache.makeFolders())
    return this.#cache.ownFolder
  }

  /** The files stay in the cache, since they are about to be read. */
  async publish(folderUri: string, names: string[]): Promise<void> {
    for (const name of names) {
      const [uri, path] = [`${folderUri}/${name}`, join(this.#cache.ownFolder, name)]
      onDisk(() => this.#cache.adopt(path, this.#cacheName(uri)))
      this.#uploads.start(uri, () => this.#upload(uri, path))
    }
    await this.#uploads.begun()
  }

  async #upload(uri: string, path: string): Promise<void> {
    try {
      await this.#call('write', uri, async (client, place) => {
        const upload = (Body: Buffer | Readable): Promise<unknown> =>
          new Upload({ client, params: { ...place, Body }, ...PARTS }).done()
        // Each read of a stream allocates a whole part, however small the file.
        if (statSync(path).size <= PARTS.partSize) return upload(await readFile(path))
        const body = createReadStream(path, { highWaterMark: PARTS.partSize })
        return upload(body).finally(() => body.destroy())
      })
    } finally {
      rmSync(path, { force: true })
    }
  }

  #cached({ path: uri, sizeBytes }: StoredFile): CachedFile {
    const download = async (toPath: string): Promise<void> => {
      await this.#uploads.of(uri)
      const isFound = await this.#get(uri, (body) => pipeline(body, createWriteStream(toPath)).then(() => true))
      if (!isFound) throw missingFile(uri)
    }
    return { name: this.#cacheName(uri), sizeBytes, download }
  }

  #cacheName(uri: string): string {
    return hash('sha256', `${this.#endpoint} ${uri}`).slice(0, 32)
  }

  #get<T>(uri: string, consume: (body: Readable) => Promise<T>): Promise<T | undefined> {
    return this.#call('read', uri, async (client, place) => {
      const reply = await client.send(new s3.GetObjectCommand(place)).catch(unless(({ name }) => name === 'NoSuchKey'))
      return reply && consume(reply.Body as Readable)
    })
  }

  async #head(uri: string): Promise<s3.HeadObjectOutput | undefined> {
    await this.#uploads.of(uri)
    return this.#call('read', uri, (client, place) =>
      client.send(new s3.HeadObjectCommand(place)).catch(unless((error) => statusOf(error) === 404)),
    )
  }

  #call<T>(action: string, uri: string, request: (client: s3.S3Client, place: Place) => Promise<T>): Promise<T> {
    const place = placeOf(uri)
    let isRenewed = false
    const attempt = async (): Promise<T> => {
      const client = await this.clients.for(uri)
      try {
        const result = await request(client, place)
        this.#hasAnswered = true
        return result
      } catch (error) {
        // The reply to a HEAD has no body that could say that the credentials have expired.
        if (isRenewed || ![400, 403].includes(statusOf(error)!) || !this.clients.revoke(uri)) {
          throw explainS3(action, uri, error as S3Failure, this.#hasAnswered)
        }
        isRenewed = true
        return attempt()
      }
    }
    return this.#patience.retry(attempt)
  }
}

/** Hadoop's engines spell the scheme `s3a` or `s3n`. */
function placeOf(uri: string): Place {
  const [, bucket, key] = /^s3[an]?:\/\/([^/]+)\/(.*)$/s.exec(uri) ?? []
  if (bucket) return { Bucket: bucket, Key: key! }
  throw new CupelError('storage', `${uri} is not on S3`, { hint: 'Keep all files of a table in its folder.' })
}

function unless(isExpected: (error: Error) => boolean): (error: Error) => undefined {
  return (error) => {
    if (!isExpected(error)) throw error
  }
}

function onDisk<T>(work: () => T): T {
  try {
    return work()
  } catch (error) {
    throw cacheFailure(error as Error)
  }
}
