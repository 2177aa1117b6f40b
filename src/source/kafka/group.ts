import type { API } from '@platformatic/kafka'
import { CupelError } from '../../errors.ts'
import type { Broker } from './broker.ts'
import { addressOf, type Cluster } from './cluster.ts'
import { errorName } from './diagnose.ts'
import type { Assignment } from './group-assignor.ts'
import { decodeAssignment, protocolOf } from './group-protocol.ts'
import { describeGroupsV5, findCoordinatorV3 } from './library.ts'

/** A member's client id is this, and then its name. */
export const WORKER_PREFIX = 'cupel@'

/** Who speaks to the group. */
export interface Seat {
  memberId: string
  generation: number
}

export const NO_SEAT: Seat = { memberId: '', generation: -1 }

export interface GroupWorker {
  memberId: string
  /** `host:pid`. */
  name: string
  /** Undefined while the group shares out anew. */
  assignment: Assignment | undefined
}

/** A consumer group, and the broker that coordinates it. */
export class Group {
  readonly id: string
  readonly #cluster: Cluster
  #coordinator: string | undefined

  constructor(cluster: Cluster, id: string) {
    this.#cluster = cluster
    this.id = id
  }

  /** Throws the first of the error codes that `codesOf` finds. The coordinator may have moved then. */
  async call<Args extends unknown[], Response>(
    api: API<Args, Response>,
    args: Args,
    codesOf: (response: Response) => number[],
    timeoutMs?: number,
  ): Promise<Response> {
    try {
      const response = await (await this.#broker(timeoutMs)).call(api, ...args)
      codesOf(response).forEach(throwIfRefusal)
      return response
    } catch (error) {
      this.#coordinator = undefined
      throw error
    }
  }

  /** The members that are workers, by name. With `lakeId`, not those that are known to work on another lake. */
  async workers(lakeId?: string): Promise<GroupWorker[]> {
    const { groups } = await this.call(describeGroupsV5.api, [[this.id], false], ({ groups }) => [groups[0]!.errorCode])
    const { members, protocolData: protocol } = groups[0]!
    if (lakeId && protocol && protocol !== protocolOf(lakeId)) return []
    return members
      .filter(({ clientId }) => clientId.startsWith(WORKER_PREFIX))
      .map(({ memberId, clientId, memberAssignment }) => ({
        memberId,
        name: clientId.slice(WORKER_PREFIX.length),
        assignment: memberAssignment?.length > 0 ? decodeAssignment(memberAssignment) : undefined,
      }))
      .toSorted((a, b) => (a.name < b.name ? -1 : 1))
  }

  async #broker(timeoutMs: number | undefined): Promise<Broker> {
    const address = (this.#coordinator ??= await this.#findCoordinator())
    return this.#cluster.broker(address, timeoutMs)
  }

  async #findCoordinator(): Promise<string> {
    const { coordinators } = await this.#cluster.askAny((broker) => broker.call(findCoordinatorV3.api, 0, [this.id]))
    throwIfRefusal(coordinators[0]!.errorCode)
    return addressOf(coordinators[0]!)
  }
}

/** Kafka's name for why the coordinator refused, such as REBALANCE_IN_PROGRESS. Empty for any other error. */
export function refusalOf(error: unknown): string {
  return String((error instanceof CupelError && error.context['refusal']) || '')
}

function throwIfRefusal(code: number): void {
  if (code !== 0) throw new CupelError('source-denied', errorName(code), { context: { refusal: errorName(code) } })
}
