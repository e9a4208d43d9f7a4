/* An int8 dense layer, which stands for your own kernel. It knows nothing of circle-tools. */
#include <stdint.h>

/* sum * multiplier * 2^(shift - 31), rounded twice. */
static int32_t rescale(int32_t sum, int32_t multiplier, int32_t shift) {
  const int left = shift > 0 ? shift : 0, right = left - shift;
  const int64_t high = (sum * ((int64_t)multiplier << left) + (1 << 30)) >> 31;
  const int64_t half = ((int64_t)1 << right) >> 1;
  return (int32_t)(high < 0 ? -((half - high) >> right) : (high + half) >> right);
}

static void dense(int32_t batches, int32_t depth, int32_t units, const int8_t *input,
                  int32_t input_offset, const int8_t *weights, const int32_t *bias,
                  const int32_t *multiplier, const int32_t *shift, int32_t output_offset,
                  int32_t low, int32_t high, int8_t *output) {
  for (int32_t batch = 0; batch < batches; ++batch, input += depth) {
    for (int32_t unit = 0; unit < units; ++unit) {
      int32_t sum = bias ? bias[unit] : 0;
      for (int32_t i = 0; i < depth; ++i)
        sum += (input[i] + input_offset) * weights[unit * depth + i];
      sum = rescale(sum, multiplier[unit], shift[unit]) + output_offset;
      *output++ = (int8_t)(sum < low ? low : sum > high ? high : sum);
    }
  }
}
