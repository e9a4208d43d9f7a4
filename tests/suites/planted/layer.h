/* One view of every table, so that a kernel serves int8 and 16x8 alike. */
#include <stdint.h>

typedef struct {
  int bits; /* of inputs and outputs */
  int batches, input_h, input_w, input_c, output_h, output_w, output_c;
  int filter_h, filter_w, stride_h, stride_w, dilation_h, dilation_w;
  int pad_top, pad_bottom, pad_left, pad_right, activation_min, activation_max;
  int filter_c, is_depthwise, is_max, per_channel, input_offset, output_offset;
  const void *input, *bias;
  const int8_t *weights;
  const int32_t *multiplier, *shift;
  void *output;
} Layer;

#define COPY(field) .field = c->field
#define CLAMP COPY(activation_min), COPY(activation_max)
#define ENDS .bits = 8 * sizeof *c->input, .output = output, COPY(input), CLAMP
#define WINDOW                                                                                  \
  COPY(batches), COPY(input_h), COPY(input_w), COPY(input_c), COPY(output_h), COPY(output_w),   \
    COPY(output_c), COPY(filter_h), COPY(filter_w), COPY(stride_h), COPY(stride_w),             \
    COPY(pad_top), COPY(pad_bottom), COPY(pad_left), COPY(pad_right)
#define WEIGHTS                                                                    \
  COPY(weights), COPY(bias), COPY(multiplier), COPY(shift), COPY(per_channel),     \
    COPY(input_offset), COPY(output_offset)
#define DILATION COPY(dilation_h), COPY(dilation_w)

#define VIEW_conv_2d ENDS, WINDOW, WEIGHTS, DILATION, COPY(filter_c)
#define VIEW_depthwise_conv_2d ENDS, WINDOW, WEIGHTS, DILATION, .filter_c = 1, .is_depthwise = 1
#define VIEW_average_pool_2d ENDS, WINDOW, .dilation_h = 1, .dilation_w = 1
#define VIEW_max_pool_2d VIEW_average_pool_2d, .is_max = 1
#define VIEW_fully_connected                                                                     \
  ENDS, WEIGHTS, COPY(batches), .input_c = c->depth, .filter_c = c->depth, .output_c = c->units, \
    .input_h = 1, .input_w = 1, .output_h = 1, .output_w = 1, .filter_h = 1, .filter_w = 1,      \
    .stride_h = 1, .stride_w = 1, .dilation_h = 1, .dilation_w = 1
