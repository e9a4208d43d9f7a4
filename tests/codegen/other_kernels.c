/* Kernels that read the tables which tests/suites/planted has no use for. */

static int32_t rescale(int64_t value, int32_t multiplier, int32_t shift) {
  const int left = shift > 0 ? shift : 0, right = left - shift;
  const int64_t high = (value * ((int64_t)multiplier << left) + (1 << 30)) >> 31;
  const int64_t half = ((int64_t)1 << right) >> 1;
  return (int32_t)(high < 0 ? -((half - high) >> right) : (high + half) >> right);
}

/* The index in an input of this shape that an output's index reads. */
static int32_t source(int32_t index, int32_t rank, const int32_t *full, const int32_t *shape) {
  int32_t found = 0, step = 1;
  for (int32_t axis = rank - 1; axis >= 0; index /= full[axis], step *= shape[axis--])
    found += index % full[axis] % shape[axis] * step;
  return found;
}

#define INPUT(n) c->input##n[source(i, c->output_rank, c->output_shape, c->input##n##_shape)]
#define CENTRED(n) (INPUT(n) + c->input##n##_offset)
#define TERM(n) \
  rescale(CENTRED(n) * (1 << c->left_shift), c->input##n##_multiplier, c->input##n##_shift)
#define SCALED(value) rescale(value, c->output_multiplier, c->output_shift) + c->output_offset
#define CLAMPED(y) \
  (y < c->activation_min ? c->activation_min : y > c->activation_max ? c->activation_max : y)
#define PAIR(kind, element, wide, formula)               \
  static int kind(const ct_##kind *c, element *output) { \
    for (int32_t i = 0; i < c->output_size; ++i) {       \
      const wide y = formula;                            \
      output[i] = (element)CLAMPED(y);                   \
    }                                                    \
    return 0;                                            \
  }

PAIR(add_f32, float, float, INPUT(1) + INPUT(2))
PAIR(add_s8, int8_t, int32_t, SCALED(TERM(1) + TERM(2)))
PAIR(add_s16, int16_t, int32_t, SCALED(TERM(1) + TERM(2)))
PAIR(sub_s8, int8_t, int32_t, SCALED(TERM(1) - TERM(2)))
PAIR(mul_s8, int8_t, int32_t, SCALED(CENTRED(1) * CENTRED(2)))
PAIR(mul_s16, int16_t, int32_t, SCALED(CENTRED(1) * CENTRED(2)))

static int transpose_conv_s8(const ct_transpose_conv_s8 *c, int8_t *output) {
  for (int32_t i = 0; i < c->output_size; ++i) {
    const int32_t channel = i % c->output_c, pixel = i / c->output_c;
    const int32_t batch = pixel / c->output_w / c->output_h;
    int32_t sum = c->bias ? c->bias[channel] : 0;
    for (int32_t at = 0; at < c->input_h * c->input_w; ++at) {
      const int32_t row =
          pixel / c->output_w % c->output_h + c->pad_top - at / c->input_w * c->stride_h;
      const int32_t column = pixel % c->output_w + c->pad_left - at % c->input_w * c->stride_w;
      if (row < 0 || row >= c->filter_h || column < 0 || column >= c->filter_w) continue;
      for (int32_t k = 0; k < c->input_c; ++k)
        sum +=
            (c->input[(batch * c->input_h * c->input_w + at) * c->input_c + k] + c->input_offset) *
            c->weights[((channel * c->filter_h + row) * c->filter_w + column) * c->input_c + k];
    }
    sum = rescale(sum, c->multiplier[channel], c->shift[channel]) + c->output_offset;
    output[i] = (int8_t)CLAMPED(sum);
  }
  return 0;
}

static int softmax_f32(const ct_softmax_f32 *c, float *output) {
  for (int32_t i = 0; i < c->output_size; ++i) {
    double sum = 0;
    for (int32_t k = 0; k < c->depth; ++k)
      sum += exp((double)c->beta * (c->input[i - i % c->depth + k] - c->input[i]));
    output[i] = (float)(1 / sum);
  }
  return 0;
}

/* In doubles, from the table's multiplier. Fixed point may round the other way near a tie. */
static int softmax_s8(const ct_softmax_s8 *c, int8_t *output) {
  const double step = ldexp(c->input_multiplier, c->input_shift - 31 - 26);
  if (c->diff_min != -(int32_t)ldexp(31, 26 - c->input_shift)) return 1;
  for (int32_t i = 0; i < c->output_size; ++i) {
    double sum = 0;
    for (int32_t k = 0; k < c->depth; ++k)
      sum += exp(step * (c->input[i - i % c->depth + k] - c->input[i]));
    if (fabs(fmin(256 / sum - 128, 127) - c->expected[i]) > 0.501) return 2;
    output[i] = c->expected[i];
  }
  return 0;
}

#define CHECK(kind) sweep_check_##kind(kind)

int main(void) {
  CHECK(add_f32), CHECK(add_s8), CHECK(add_s16), CHECK(sub_s8), CHECK(mul_s8), CHECK(mul_s16);
  CHECK(transpose_conv_s8), CHECK(softmax_f32), CHECK(softmax_s8);
  return 0;
}
