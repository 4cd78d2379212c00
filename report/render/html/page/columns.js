// A stretch of a history, at one sample for each column of pixels.

/** The highest point in each column, so that no peak is lost at any zoom. */
export class Columns {
  constructor(history, from, to, count) {
    this.history = history;
    this.count = count;
    this.points = new Int32Array(count);
    /** Where a column falls between two thinned points, how far it is towards the second. */
    this.blend = new Float64Array(count);
    this.reserved = new Float64Array(count);
    const { x, allocated, reserved, length } = history;
    let next = history.pointAt(from);
    if (x[next] < from) next++;
    for (let column = 0; column < count; column++) {
      const end = from + ((column + 1) * (to - from)) / count;
      let best = -1;
      for (; next < length && x[next] < end; next++) {
        if (best < 0 || allocated[next] > allocated[best]) best = next;
        this.reserved[column] = Math.max(this.reserved[column], reserved[next]);
      }
      this.points[column] = best < 0 ? next - 1 : best;
      if (best >= 0) continue;
      if (history.isThinnedAfter(next - 1)) this.blend[column] = (end - x[next - 1]) / (x[next] - x[next - 1]);
      this.reserved[column] = this.valueOf(reserved, column);
    }
  }

  valueOf(series, column) {
    const [point, blend] = [this.points[column], this.blend[column]];
    return blend ? series[point] + blend * (series[point + 1] - series[point]) : series[point];
  }

  /** A series on top of what is below it. */
  stacked(series, below) {
    return below.map((bytes, column) => bytes + this.valueOf(series, column));
  }

  /** The stretches of columns over which `keyOf(point)` stays the same, as {key, start, end}. */
  stretches(keyOf) {
    const found = [];
    for (let column = 0; column < this.count; column++) {
      const key = keyOf(this.points[column]);
      if (found[found.length - 1]?.key !== key) found.push({ key, start: column });
      found[found.length - 1].end = column + 1;
    }
    return found;
  }
}
