import { hostname } from 'node:os'
import { setTimeout as sleep } from 'node:timers/promises'
import type { KafkaOptions } from '../../config/source-options.ts'
import { hasCode, messageOf } from '../../errors.ts'
import type { Log } from '../../log.ts'
import { Cluster, type TopicMetadata } from './cluster.ts'
import { loadCredentials } from './credentials.ts'
import { errorName } from './diagnose.ts'
import { assign, WHOLE, type Assignment, type Bundling, type Portion } from './group-assignor.ts'
import * as wire from './group-protocol.ts'
import { Group, NO_SEAT, refusalOf, WORKER_PREFIX, type Seat } from './group.ts'
import { heartbeatV4, joinGroupV7, leaveGroupV4, syncGroupV5 } from './library.ts'
import { topicSelector } from './topic-patterns.ts'

/** A worker that is silent for this long loses its tables. Brokers accept 6 s or more by default. */
const SESSION_MS = 10_000
const HEARTBEAT_MS = 500
/** A join is answered once every member has joined, or after this long. */
const REBALANCE_MS = 15_000
const TOPICS_EVERY_MS = 3000
const DENIED_RETRY_MS = 15_000
const LEAVE_TIMEOUT_MS = 2000

const NOTHING: Assignment = { topics: [], isLead: false, elsewhere: [] }

const DENIALS: Record<string, string> = {
  GROUP_AUTHORIZATION_FAILED: "Grant Cupel's user Read on the group, with kafka-acls.",
  INCONSISTENT_GROUP_PROTOCOL: 'Another lake or program uses the group. Name another with source.kafka.group.',
  INVALID_SESSION_TIMEOUT: `Have the brokers allow a session time-out of ${SESSION_MS} ms.`,
}

export interface MemberOptions {
  group: string
  /** The same for all workers of a lake, and for no other. */
  lakeId(): Promise<string>
  bundling: Bundling
  /** While it is false, the worker leaves its tables to the others, if there are any. */
  isFit(): boolean
  onAssignment(assignment: Assignment): void
  log: Log
}

/**
 * Keeps a worker in its consumer group. The worker goes on with what it has while the group shares out anew, and while
 * Kafka is away. That is safe because the group only prevents wasted work: it is the commits that fence.
 */
export class GroupMember implements AsyncDisposable {
  seat: Seat = NO_SEAT
  readonly #cluster: Cluster
  readonly #group: Group
  readonly #options: MemberOptions
  readonly #select: ReturnType<typeof topicSelector>
  readonly #closed = new AbortController()
  #held: Portion = NOTHING
  #hasCompany = false
  /** The topics that it last joined with. Undefined while it has to join. */
  #applied: string | undefined
  #topics: { all: TopicMetadata[]; atMs: number } = { all: [], atMs: -Infinity }
  #denial: string | undefined

  static async join(kafka: KafkaOptions, options: MemberOptions): Promise<GroupMember> {
    const clientId = `${WORKER_PREFIX}${hostname()}:${process.pid}`
    const member = new GroupMember(new Cluster(kafka.brokers, await loadCredentials(kafka), clientId), kafka, options)
    void member.#run()
    return member
  }

  private constructor(cluster: Cluster, { topics }: KafkaOptions, options: MemberOptions) {
    this.#cluster = cluster
    this.#group = new Group(cluster, options.group)
    this.#options = options
    this.#select = topicSelector(topics)
  }

  /** Leaves, so that the others need not wait for the time-out. */
  async [Symbol.asyncDispose](): Promise<void> {
    this.#closed.abort()
    const leaving = this.#remove([this.seat.memberId]).catch(() => {})
    await Promise.race([leaving, sleep(LEAVE_TIMEOUT_MS, undefined, { ref: false })])
    this.#cluster.close()
  }

  async #run(): Promise<void> {
    const { signal } = this.#closed
    for (let isFirst = true; !signal.aborted; isFirst = false) {
      const pauseMs = await this.#step(isFirst).then(
        () => HEARTBEAT_MS,
        (error: unknown) => (signal.aborted ? 0 : this.#recover(error)),
      )
      await sleep(pauseMs, undefined, { signal }).catch(() => {})
    }
  }

  async #step(isFirst: boolean): Promise<void> {
    if (this.#hasCompany && !this.#options.isFit()) return this.#stepDown()
    if (!this.seat.memberId) await this.#lookAround(isFirst)
    const wanted = await this.#wanted()
    if (wanted.join() !== this.#applied) return this.#join(wanted)
    const { generation, memberId } = this.seat
    await this.#group.call(heartbeatV4.api, [this.#group.id, generation, memberId, null], codeOf)
  }

  /** Returns how long to pause. */
  #recover(error: unknown): number {
    const refusal = refusalOf(error)
    if (['REBALANCE_IN_PROGRESS', 'ILLEGAL_GENERATION', 'UNKNOWN_MEMBER_ID'].includes(refusal)) {
      this.#applied = undefined
      if (refusal === 'UNKNOWN_MEMBER_ID') this.#resign('The group has not heard from this worker in time')
      return 0
    }
    const isAway = hasCode(error, 'source-unreachable') || /COORDINATOR/.test(refusal)
    if (this.seat.generation < 0 && !(isAway && this.#hasCompany)) this.#take(WHOLE, false)
    if (isAway) return HEARTBEAT_MS
    if (this.#denial !== messageOf(error)) {
      this.#denial = messageOf(error)
      const hint = `One worker needs no group, but several would repeat each other's work. ${DENIALS[refusal] ?? ''}`
      this.#options.log.warn({ hint: hint.trim() }, `Cannot take part in group ${this.#group.id}: ${this.#denial}`)
    }
    return DENIED_RETRY_MS
  }

  /** A worker that finds nobody starts at once. By default, brokers hold the first join of a group for 3 s. */
  async #lookAround(isFirst: boolean): Promise<void> {
    const workers = await this.#group.workers()
    const ended = workers.filter(({ name }) => isFirst && hasEnded(name))
    await this.#remove(ended.map(({ memberId }) => memberId))
    if (workers.length === ended.length) this.#take(WHOLE, false)
    else if (!this.#denial) this.#take(NOTHING, true)
  }

  async #wanted(): Promise<string[]> {
    if (Date.now() >= this.#topics.atMs + TOPICS_EVERY_MS) {
      this.#topics.atMs = Date.now()
      const listing = this.#cluster.topics().then((all) => (this.#topics.all = all))
      // A broker that is away must not hold up the heartbeats to another.
      if (this.#applied === undefined) await listing
      else listing.catch(() => {})
    }
    return [...this.#select(this.#topics.all.map(({ name }) => name)).topics]
  }

  async #join(wanted: string[]): Promise<void> {
    const [group, name] = [this.#group, wire.protocolOf(await this.#options.lakeId())]
    const { topics, isLead } = this.#held
    const metadata = wire.encodeApplication({ wanted, held: { topics, isLead }, generation: this.seat.generation })
    const timeoutMs = REBALANCE_MS + SESSION_MS
    this.#applied = undefined
    const { errorCode, memberId, generationId, members } = await group.call(
      joinGroupV7.api,
      [group.id, SESSION_MS, REBALANCE_MS, this.seat.memberId, null, wire.PROTOCOL_TYPE, [{ name, metadata }]],
      (reply) => (errorName(reply.errorCode) === 'MEMBER_ID_REQUIRED' ? [] : [reply.errorCode]),
      timeoutMs,
    )
    this.seat = { ...this.seat, memberId }
    if (errorCode !== 0) return this.#join(wanted)

    const { assignment } = await group.call(
      syncGroupV5.api,
      [group.id, generationId, memberId, null, wire.PROTOCOL_TYPE, name, this.#shareOut(members)],
      codeOf,
      timeoutMs,
    )
    const given = wire.decodeAssignment(assignment)
    this.seat = { memberId, generation: generationId }
    this.#held = given
    this.#applied = wanted.join()
    this.#denial = undefined
    this.#take(given, members.length !== 1)
  }

  /** Kafka tells only one member of the others, and that one assigns. */
  #shareOut(members: { memberId: string; metadata: Buffer }[]): { memberId: string; assignment: Buffer }[] {
    if (members.length === 0) return []
    const applicants = members.map(({ memberId, metadata }) => wire.decodeApplication(memberId, metadata))
    const portions = assign(applicants, this.#options.bundling)
    const elsewhere = [...portions.values()].flatMap(({ topics, isLead }) => (isLead ? [] : topics))
    const known = new Map(this.#topics.all.map(({ name, partitions }) => [name, partitions]))
    const partitionsOf = (topic: string): number[] => known.get(topic)?.map(({ partition }) => partition) ?? []
    return [...portions].map(([memberId, portion]) => ({
      memberId,
      assignment: wire.encodeAssignment({ ...portion, elsewhere: portion.isLead ? elsewhere : [] }, partitionsOf),
    }))
  }

  async #stepDown(): Promise<void> {
    const { memberId } = this.seat
    this.#resign('This worker is stuck, or cannot reach the lake')
    this.#take(NOTHING, true)
    await this.#remove([memberId])
  }

  #resign(reason: string): void {
    if (this.#hasCompany && this.seat.generation >= 0) this.#options.log.warn({}, `${reason}, so the others take over`)
    this.seat = NO_SEAT
    this.#held = NOTHING
    this.#applied = undefined
  }

  #take(assignment: Assignment, hasCompany: boolean): void {
    this.#hasCompany = hasCompany
    if (!this.#closed.signal.aborted) this.#options.onAssignment(assignment)
  }

  async #remove(memberIds: string[]): Promise<void> {
    const members = memberIds.filter(Boolean).map((memberId) => ({ memberId }))
    if (members.length > 0) await this.#group.call(leaveGroupV4.api, [this.#group.id, members], codeOf)
  }
}

const codeOf = ({ errorCode }: { errorCode: number }): number[] => [errorCode]

/**
 * Whether it was a process of this machine that is gone, so that a restart need not wait for its time-out. A container
 * starts again with the same pid. A mistake costs little: the member that was removed joins again.
 */
function hasEnded(name: string): boolean {
  const pid = Number(name.slice(name.lastIndexOf(':') + 1))
  if (name !== `${hostname()}:${pid}`) return false
  try {
    return pid === process.pid || !process.kill(pid, 0)
  } catch (error) {
    return (error as NodeJS.ErrnoException).code === 'ESRCH'
  }
}
