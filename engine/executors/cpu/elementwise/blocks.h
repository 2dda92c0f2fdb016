#pragma once

#include "engine/executors/cpu/kernels.h"

namespace cameo::cpu {

// Covers a walk, in parallel, with blocks of at most `most_rows` evenly spaced rows and `most_length` columns. Calls
// f(walk at the block's first row, rows, first column, length) for each.
template <typename F>
void for_each_block(Team& team, const RowWalk& walk, int64_t most_rows, int64_t most_length, F f) {
  const int64_t columns = ceil_div(walk.length(), most_length), length = std::min(walk.length(), most_length);
  parallel_ranges(team, ceil_div(walk.rows(), most_rows) * columns, most_rows * length,
                  [&](int64_t first, int64_t last) {
                    RowWalk at = walk;
                    for (int64_t block = first; block < last; ++block) {
                      const int64_t column = block % columns * most_length;
                      const int64_t end = std::min(walk.rows(), (block / columns + 1) * most_rows);
                      for (int64_t row = block / columns * most_rows, rows = 0; row < end; row += rows) {
                        at.seek(row);
                        rows = std::min(end - row, at.rows_in_line());
                        f(at, rows, column, std::min(length, walk.length() - column));
                      }
                    }
                  });
}

}  // namespace cameo::cpu
