/**
 * The protocol from @platformatic/kafka. Its index also loads clients that Cupel does not use, and compiling their
 * validators would double the time to a worker's first record. These paths are not exported, so its version is pinned.
 */
import type * as Library from '@platformatic/kafka'

const INDEX = import.meta.resolve('@platformatic/kafka')
const PATHS = ['apis/index.js', 'protocol/index.js', 'network/utils.js', 'errors.js']
const modules: object[] = await Promise.all(PATHS.map((path) => import(new URL(path, INDEX).href)))

export const {
  apiVersionsV1,
  compressionsAlgorithms,
  ConfigResourceTypes,
  createAPI,
  describeConfigsV4,
  describeGroupsV5,
  fetchV12,
  fetchV13,
  findCoordinatorV3,
  heartbeatV4,
  joinGroupV7,
  leaveGroupV4,
  listOffsetsV6,
  metadataV10,
  offsetCommitV8,
  parseBroker,
  protocolErrors,
  protocolErrorsCodesById,
  Reader,
  ResponseError,
  saslAuthenticateV2,
  saslHandshakeV1,
  saslOAuthBearer,
  saslPlain,
  saslScramSha,
  syncGroupV5,
  Writer,
} = Object.assign({}, ...modules) as typeof Library

export type Reader = Library.Reader
export type Writer = Library.Writer
