// Where each point lies along a timeline. Changes follow one another at even spacing, since by the clock a
// job's start-up would fill the picture.

// A few huge tensors, or an OOM, would then be thinner than a pixel, so they are given room.
const LEAST_JUMP = 0.05; // of the peak
const ROOM_FOR_ONE = 0.015; // of the axis
const ROOM_FOR_ALL = 0.15;

/** Each point's start, and then the end of the last. */
export function layOutAxis({ length, change, changes, allocated, oomRequest }) {
  const peak = allocated.reduce((a, b) => Math.max(a, b));
  const isWide = (point) => oomRequest[point] > 0 || allocated[point] - allocated[point - 1] > LEAST_JUMP * peak;
  const count = changes < length ? allocated.filter((_, point) => isWide(point)).length : 0; // none if thinned
  const room = count && changes * Math.min(ROOM_FOR_ONE, ROOM_FOR_ALL / count);
  const x = new Float64Array(length + 1);
  for (let point = 0; point < length; point++) {
    const width = (change[point + 1] ?? changes + 1) - change[point];
    x[point + 1] = x[point] + (isWide(point) ? Math.max(width, room) : width);
  }
  return x;
}
