import { CupelError } from '../../errors.ts'
import { Broker } from './broker.ts'
import type { Room } from './connection.ts'
import type { Credentials } from './credentials.ts'
import { fetchById, fetchByName, type FetchedPartition } from './fetch-api.ts'
import { ConfigResourceTypes, describeConfigsV4, listOffsetsV6, metadataV10 } from './library.ts'

const QUICK_TIMEOUT_MS = 6000
const FETCH_TIMEOUT_MS = 30_000
const READ_COMMITTED = 1
const EARLIEST = -2n
const LATEST = -1n

export interface TopicMetadata {
  name: string
  id: string
  /** The leader's address is undefined while there is none. */
  partitions: { partition: number; leader: string | undefined; leaderEpoch: number }[]
}

export interface Partition {
  readonly stream: { topic: string; id: string }
  readonly partition: number
  readonly leaderEpoch: number
  readonly nextOffset: number
}

export interface OffsetRange {
  errorCode: number
  start: number
  /** The last stable offset: open transactions lie beyond it. */
  end: number
}

export interface FetchLimits {
  waitMs: number
  minBytes: number
  maxBytes: number
}

/** The requests that reading needs, in versions that Kafka 2.8 to 4 all speak. Nothing here retries. */
export class Cluster {
  readonly #bootstrap: string[]
  readonly #credentials: Credentials
  readonly #clientId: string | undefined
  readonly #brokers = new Map<string, Broker>()
  #advertised: string[] = []
  #lastAnswered: string | undefined
  #closed = false

  constructor(bootstrap: string[], credentials: Credentials, clientId?: string) {
    this.#clientId = clientId
    this.#bootstrap = bootstrap
    this.#credentials = credentials
  }

  /** Requests that wait, such as fetches, have a longer time-out, and so a connection of their own. */
  broker(address: string, timeoutMs = QUICK_TIMEOUT_MS): Broker {
    if (this.#closed) throw new CupelError('internal', 'the Kafka connections are closed')
    const key = `${address} ${timeoutMs}`
    if (!this.#brokers.has(key))
      this.#brokers.set(key, new Broker(address, this.#credentials, timeoutMs, this.#clientId))
    return this.#brokers.get(key)!
  }

  /** Asks the broker that answered last time; failing that all of them at once, so that dead ones cost one time-out. */
  async askAny<T>(ask: (broker: Broker) => Promise<T>): Promise<T> {
    const everyone = new Set([...this.#bootstrap, ...this.#advertised])
    const addresses = this.#lastAnswered ? [this.#lastAnswered] : [...everyone]
    try {
      const attempts = addresses.map(async (address) => ({ address, answer: await ask(this.broker(address)) }))
      const { address, answer } = await Promise.any(attempts)
      this.#lastAnswered = address
      return answer
    } catch (error) {
      this.#lastAnswered = undefined
      const errors: CupelError[] = (error as AggregateError).errors
      throw errors.find(({ retryable }) => !retryable) ?? errors[0]
    }
  }

  /** Lists all topics. Naming none means that none can be created by asking. */
  async topics(): Promise<TopicMetadata[]> {
    const { brokers, topics } = await this.askAny(async (broker) => {
      const metadata = await broker.call(metadataV10.api, null, false)
      if (metadata.brokers.length > 0) return metadata
      const hint = 'Wait for the cluster, or check its controller.'
      throw new CupelError('source-unreachable', 'Kafka is still starting', { hint, retryable: true })
    })
    const addresses = new Map(brokers.map((broker) => [broker.nodeId, addressOf(broker)]))
    this.#advertised = [...addresses.values()]
    return topics.map(({ name, topicId, partitions }) => ({
      name: name ?? '',
      id: topicId,
      partitions: partitions.map(({ partitionIndex, leaderId, leaderEpoch }) => {
        return { partition: partitionIndex, leader: addresses.get(leaderId), leaderEpoch }
      }),
    }))
  }

  /** One range for each partition, in their order. */
  async offsetRanges(leader: string, partitions: Partition[]): Promise<OffsetRange[]> {
    const list = async (timestamp: bigint): Promise<Map<string, { errorCode: number; offset: bigint }>> => {
      const request = [...Map.groupBy(partitions, ({ stream }) => stream.topic)].map(([name, group]) => ({
        name,
        partitions: group.map((p) => ({ partitionIndex: p.partition, currentLeaderEpoch: p.leaderEpoch, timestamp })),
      }))
      const { topics } = await this.broker(leader).call(listOffsetsV6.api, -1, READ_COMMITTED, request)
      return new Map(topics.flatMap((t) => t.partitions.map((p) => [`${t.name} ${p.partitionIndex}`, p])))
    }
    const [starts, ends] = await Promise.all([list(EARLIEST), list(LATEST)])
    return partitions.map(({ stream, partition }) => {
      const [start, end] = [starts, ends].map((found) => found.get(`${stream.topic} ${partition}`))
      const errorCode = start && end ? start.errorCode || end.errorCode : -1
      return { errorCode, start: Number(start?.offset), end: Number(end?.offset) }
    })
  }

  /** Whether only compaction removes the topic's records. False too if Cupel may not ask. */
  async isOnlyCompacted(leader: string, topic: string): Promise<boolean> {
    const resource = {
      resourceType: ConfigResourceTypes.TOPIC,
      resourceName: topic,
      configurationKeys: ['cleanup.policy'],
    }
    const { results } = await this.broker(leader).call(describeConfigsV4.api, [resource], false, false)
    return results[0]?.configs[0]?.value === 'compact'
  }

  /** One result for each partition, in their order, which is also the order in which the broker fills its response. */
  async fetch(
    leader: string,
    partitions: Partition[],
    limits: FetchLimits,
    room?: Room,
  ): Promise<(FetchedPartition | undefined)[]> {
    const { waitMs, minBytes, maxBytes } = limits
    const wanted = partitions.map(({ partition, leaderEpoch, nextOffset }) => {
      const fetchOffset = BigInt(nextOffset)
      return {
        partition,
        currentLeaderEpoch: leaderEpoch,
        fetchOffset,
        lastFetchedEpoch: -1,
        partitionMaxBytes: maxBytes,
      }
    })
    const broker = this.broker(leader, FETCH_TIMEOUT_MS)
    const byId = (await broker.fetchesById()) && partitions.every(({ stream }) => stream.id !== NO_TOPIC_ID)
    const names = partitions.map(({ stream }) => (byId ? stream.id : stream.topic))

    const topics: { topicId: string; partitions: typeof wanted }[] = []
    for (const [i, topicId] of names.entries()) {
      if (topics.at(-1)?.topicId !== topicId) topics.push({ topicId, partitions: [] })
      topics.at(-1)!.partitions.push(wanted[i]!)
    }
    const api = byId ? fetchById : fetchByName
    const response = await broker.callInto(room, api, waitMs, minBytes, maxBytes, READ_COMMITTED, 0, -1, topics, [], '')

    const found = new Map(response.partitions.map((result) => [`${result.topic} ${result.partition}`, result]))
    return partitions.map(({ partition }, i) => {
      const { errorCode } = response
      const topic = names[i]!
      if (errorCode === 0) return found.get(`${topic} ${partition}`)
      return { topic, partition, errorCode, lastStableOffset: -1, aborted: [], log: Buffer.alloc(0) }
    })
  }

  close(): void {
    this.#closed = true
    for (const broker of this.#brokers.values()) broker.close()
  }
}

/** What a cluster reports while its inter.broker.protocol.version is below 2.8. */
const NO_TOPIC_ID = '00000000-0000-0000-0000-000000000000'

export function addressOf({ host, port }: { host: string; port: number }): string {
  return host.includes(':') ? `[${host}]:${port}` : `${host}:${port}`
}
