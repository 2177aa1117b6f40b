import { setImmediate } from 'node:timers/promises'
import { setFlagsFromString } from 'node:v8'
import { runInNewContext } from 'node:vm'
import { expect, test } from 'vitest'
import { formatMetadata, parseExact } from '../../src/iceberg/metadata.ts'
import { packHistory, snapshotIn } from '../../src/iceberg/packed-history.ts'

async function collectGarbage() {
  setFlagsFromString('--expose-gc')
  // A WeakRef holds on to its target until the event loop has turned.
  for (let round = 0; round < 3; round++) {
    await setImmediate()
    runInNewContext('gc')()
  }
}

const metadata = () => ({
  'format-version': 2,
  snapshots: [1n, 2n ** 62n + 1n, 3n].map((id) => ({ 'snapshot-id': id, summary: { operation: 'append' } })),
  refs: { main: { type: 'branch', 'snapshot-id': 3n } },
  'snapshot-log': [{ 'timestamp-ms': 5, 'snapshot-id': 3n }],
})

test.each([
  ['small ids', '{"a":[{"snapshot-id":7,"n":8,"x":0.5}]}', { a: [{ 'snapshot-id': 7n, n: 8, x: 0.5 }] }],
  [
    'an id past 2^53',
    '{"snapshot-id":7,"b":{"snapshot-id":9007199254740993}}',
    { 'snapshot-id': 7n, b: { 'snapshot-id': 9007199254740993n } },
  ],
  ['any other number past it', '[-9007199254740993,1e300]', [-9007199254740993n, 1e300]],
])('JSON is read exactly: %s', (_, text, value) => {
  expect(parseExact(text)).toEqual(value)
})

test('packed metadata is written as it was read', () => {
  expect(formatMetadata(packHistory(metadata()))).toBe(formatMetadata(metadata()))
})

test('a history that nobody uses is let go, and comes back', async () => {
  const packed = packHistory(metadata())
  const head = snapshotIn(packed, 3n)
  const [past] = [1n].map((id) => new WeakRef(snapshotIn(packed, id)))
  await collectGarbage()
  expect(past.deref()).toBeUndefined()
  expect({ ...packed }).toEqual(metadata())
  expect(packed.snapshots[2]).toBe(head)
})

test('a snapshot that is held stays the same object', async () => {
  const packed = packHistory(metadata())
  const past = snapshotIn(packed, 1n)
  await collectGarbage()
  expect(packed.snapshots[0]).toBe(past)
})
