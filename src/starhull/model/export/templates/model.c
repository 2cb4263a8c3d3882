/* A model of {{ model.schema.target | text }}, written by starhull {{ version }}.
 *
 * It is both C99 and C++, needs only libm, allocates nothing, and is re-entrant. A call takes about
 * {{ (8 * packed.n_slots + packed.n_scratch) // 1024 + 2 }} KiB of stack.
 *
 *     #include <math.h>
 *     #include <stdio.h>
 *
 *     #ifdef __cplusplus
 *     extern "C" {
 *     #endif
 *     int {{ prefix }}_predict(const double *numbers, const char *const *categories, double *outputs);
{% if labels %}
 *     extern const char *const {{ prefix }}_labels[];
{% endif %}
 *     #ifdef __cplusplus
 *     }
 *     #endif
 *
 *     int main(void) {
 *         const double numbers[] = {  // NAN is a blank.
{% for column in numbers %}
 *             {{ "1" if "exposure" in column.meaning else "NAN" }},  // {{ column.name | text }}: {{ (column.meaning | text)[1:-1] }}
{% else %}
 *             0  // The model reads no numbers.
{% endfor %}
 *         };
 *         const char *categories[] = {  // In UTF-8. "" or NULL is a blank.
{% for column in categories %}
 *             {{ column.example | text }},  // {{ column.name | text }}: {{ (column.meaning | text)[1:-1] }}
{% else %}
 *             NULL  // The model reads no categories.
{% endfor %}
 *         };
 *         double outputs[{{ model.names | length }}];
 *         int predicted = {{ prefix }}_predict(numbers, categories, outputs);
 *         if (predicted < 0) return 1;  // The model refuses this row.
{% if labels %}
 *         printf("%s\n", {{ prefix }}_labels[predicted]);
{% endif %}
{% for name in model.names %}
 *         printf("%s %.17g\n", {{ name | text }}, outputs[{{ loop.index0 }}]);
{% endfor %}
 *         return 0;
 *     }
 *
 * The arrays of names below, each of which ends with NULL, give the same orders.
 */

#include <math.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#if defined(__FAST_MATH__) || defined(_M_FP_FAST) || (defined(__FINITE_MATH_ONLY__) && __FINITE_MATH_ONLY__)
#error "A blank is NaN: compile this file without -ffast-math, -ffinite-math-only, -Ofast or /fp:fast."
#endif

#ifdef __cplusplus
#define PUBLIC extern "C"
#else
#define PUBLIC
#endif

{% for kind, names in (("number_names", numbers | map(attribute="name")), ("category_names", categories | map(attribute="name")), ("output_names", model.names), ("labels", labels)) %}
PUBLIC const char *const {{ prefix }}_{{ kind }}[] = {
{{ (names | map("text") | list + ["NULL"]) | listed }}
};
{% endfor %}

enum {
    N_NUMBERS = {{ numbers | length }},
    N_CATEGORIES = {{ categories | length }},
    N_COLUMNS = {{ model.program.inputs | length }},
    N_CLASSES = {{ labels | length }},
    N_OUTPUTS = {{ model.names | length }},
    N_INSTRUCTIONS = {{ packed.code | length }},
    N_SLOTS = {{ packed.n_slots }},
    N_SCRATCH = {{ packed.n_scratch }},
    BLANK = {{ blank }},
    POSITIVE_CLASS = {{ model.rule[0] if model.rule else -1 }}
};
static const double THRESHOLD = {{ (model.rule[1] if model.rule else 0.0) | real }};

enum operation { {{ operations | map("upper") | join(", ") | wordwrap(90, wrapstring="\n    ") }} };

/* The slots of an instruction's inputs are listed in `integers`, from `inputs` on. Its outputs
 * fill adjacent slots. The last three fields say where its own constants start. */
struct instruction {
    int32_t operation, inputs, n_inputs, outputs, n_outputs, integers, reals, bytes;
};
struct spelling {
    const char *text;
    int32_t code;
};

static const struct instruction code[] = {
{% for line in packed.code.tolist() %}
    { {{ operations[line[0]] | upper }}, {{ line[1:] | join(", ") }} },
{% else %}
    { 0, 0, 0, 0, 0, 0, 0, 0 }
{% endfor %}
};
static const struct spelling spellings[] = {
{% for column in spellings %}
{% for text, code in column %}
    { {{ text | text }}, {{ code }} },
{% endfor %}
{% endfor %}
    { NULL, 0 }
};
static const int32_t integers[] = {
{{ packed.integers.tolist() | listed }}
};
static const double reals[] = {
{{ packed.reals.tolist() | map("real") | listed }}
};
static const uint8_t bytes[] = {
{{ packed.bytes.tolist() | listed }}
};
static const int32_t n_spellings[] = { {{ spellings | map("length") | listed }} };
static const int32_t number_slots[] = { {{ numbers | map(attribute="position") | listed }} };
static const int32_t category_slots[] = { {{ categories | map(attribute="position") | listed }} };
static const int32_t output_slots[] = { {{ packed.outputs.tolist() | listed }} };

/* NAN for a blank, and -1 for a category that was not seen in training. */
static double find_category(const char *text, const struct spelling *known, int32_t count) {
    static const char spaces[] = " \t\n\v\f\r";
    size_t length;
    if (text == NULL) return NAN;
    text += strspn(text, spaces);
    for (length = strlen(text); length > 0 && strchr(spaces, text[length - 1]);) length--;
    if (length == 0) return NAN;
    while (count > 0) {
        const struct spelling *middle = known + count / 2;
        const int order = strncmp(text, middle->text, length);
        if (order == 0 && middle->text[length] == '\0') return middle->code == BLANK ? NAN : middle->code;
        if (order > 0) known = middle + 1, count--;
        count /= 2;
    }
    return -1;
}

static int32_t count_under(const double *values, int32_t count, double x, int or_equal) {
    int32_t low = 0;
    while (count > 0) {
        int32_t half = (count + 1) / 2;
        double value = values[low + half - 1];
        low += half * (or_equal ? value <= x : value < x);
        count -= half;
    }
    return low;
}

static double elementwise(int32_t operation, double x, double y) {
    switch (operation) {
    case ADD: return x + y;
    case MULTIPLY: return x * y;
    case DIVIDE: return x / y;
    case MAXIMUM: return x < y || isnan(y) ? y : x;
    case MINIMUM: return x > y || isnan(y) ? y : x;
    case FILL: return isnan(x) ? y : x;
    case AT_LEAST: return x >= y ? x : NAN;
    case AT_MOST: return x <= y ? x : NAN;
    case ABS: return fabs(x);
    case ASINH: return asinh(x);
    case EXP: return exp(x);
    case EXPM1: return expm1(x);
    case FLOAT32: return (float)x;
    case FLOOR: return floor(x);
    case IS_MISSING: return isnan(x) != 0;
    case LOG: return log(x);
    case LOG1P: return log1p(x);
    case LOGISTIC: return 1 / (1 + exp(-x));
    case RECIPROCAL: return 1 / x;
    case ROUND: return rint(x);
    case SQRT: return sqrt(x);
    case SQUARE: return x * x;
    case TRUNC: return trunc(x);
    default: return NAN;
    }
}

static void run(const struct instruction *step, double *slots) {
    const int32_t *in = integers + step->inputs, *ints = integers + step->integers;
    const int32_t n_in = step->n_inputs, width = step->n_outputs;
    const double *numbers = reals + step->reals;
    const uint8_t *table = bytes + step->bytes;
    double *out = slots + step->outputs;
    int32_t i, j;

    switch (step->operation) {
    case AFFINE:
        for (j = 0; j < width; j++) out[j] = numbers[j];
        for (i = 0; i < n_in; i++) {
            const double x = slots[in[i]];
            numbers += width;
            if (x != 0)
                for (j = 0; j < width; j++) out[j] += x * numbers[j];
        }
        break;
    case SOFTMAX: {
        double largest = -INFINITY, total = 0;
        for (j = 0; j < width; j++) largest = fmax(largest, slots[in[j]]);
        for (j = 0; j < width; j++) total += out[j] = exp(slots[in[j]] - largest);
        for (j = 0; j < width; j++) out[j] /= total;
        break;
    }
    case GATHER: {
        const double x = slots[in[0]];
        const int is_listed = x >= ints[0] && x < ints[0] + ints[1] && x == floor(x);
        numbers += width * (is_listed ? (int32_t)x - ints[0] : ints[1] + (isnan(x) != 0));
        for (j = 0; j < width; j++) out[j] = numbers[j];
        break;
    }
    case SPLINE: {
        const double x = slots[in[0]];
        const int32_t piece = count_under(numbers, ints[0], x, 1);
        const double distance = x - numbers[piece > 0 ? piece - 1 : 0];
        numbers += ints[0] + (isnan(x) ? 0 : width * (1 + piece * ints[1]));
        for (j = 0; j < width; j++) out[j] = numbers[j];
        for (i = 1; i < ints[1] && !isnan(x); i++)
            for (j = 0; j < width; j++) out[j] = out[j] * distance + numbers[i * width + j];
        break;
    }
    case TREES: {
        const int32_t *n_categories = ints + 3, *roots = n_categories + n_in;
        const int32_t *outputs = roots + ints[0], *splits = outputs + ints[0];
        const double *thresholds = numbers + width, *leaves = thresholds + ints[1];
        for (j = 0; j < width; j++) out[j] = numbers[j];
        for (i = 0; i < ints[0]; i++) {
            int32_t node = roots[i];
            while (node >= 0) {
                const int32_t *split = splits + 4 * node;
                const double x = slots[in[split[0]]];
                int right = x > thresholds[node];
                if (isnan(x) || isnan(thresholds[node]))
                    right = table[split[1] + (x >= 0 && x < n_categories[split[0]] ? (int)x + 1 : 0)];
                node = split[2 + right];
            }
            for (j = 0; j < ints[2]; j++) out[outputs[i] + j] += leaves[~node * ints[2] + j];
        }
        break;
    }
    case SYMMETRIC_TREES: {
        /* Each input's bin selects a row of bits: one for each level that splits on that input. */
        const int32_t *sizes = ints + 2, *positions = sizes + 2 * n_in;
        const double *leaves = numbers + width, *edges = leaves + (ints[0] << ints[1]) * width;
        uint8_t bits[N_SCRATCH] = {0}, *next = bits;
        for (i = 0; i < n_in; i++, sizes += 2) {
            const double x = slots[in[i]];
            const int32_t row = isnan(x) ? 0 : 1 + count_under(edges, sizes[0], x, 0);
            for (j = 0; j < sizes[1]; j++) *next++ = table[row * sizes[1] + j];
            edges += sizes[0];
            table += (sizes[0] + 2) * sizes[1];
        }
        for (j = 0; j < width; j++) out[j] = numbers[j];
        for (i = 0; i < ints[0]; i++) {
            int32_t leaf = i;
            for (j = 0; j < ints[1]; j++) {
                const int32_t bit = positions[j * ints[0] + i];
                leaf = 2 * leaf + (bits[bit >> 3] >> (bit & 7) & 1);
            }
            for (j = 0; j < width; j++) out[j] += leaves[leaf * width + j];
        }
        break;
    }
    default:
        for (j = 0; j < width; j++) {
            const double y = step->operation >= ABS ? 0 : n_in > width ? slots[in[width + j]] : numbers[j];
            out[j] = elementwise(step->operation, slots[in[j]], y);
        }
    }
}

/* Returns the position of the predicted class among the labels, or 0 for a number. If the model
 * refuses the row, as for an infinite number, it returns -1 and every output is NAN. */
PUBLIC int {{ prefix }}_predict(const double *numbers, const char *const *categories, double *outputs) {
    double slots[N_SLOTS], best = -INFINITY;
    const struct spelling *known = spellings;
    int i, predicted = 0;

    for (i = 0; i < N_COLUMNS; i++) slots[i] = NAN;
    for (i = 0; i < N_NUMBERS; i++) slots[number_slots[i]] = numbers[i];
    for (i = 0; i < N_CATEGORIES; known += n_spellings[i++])
        slots[category_slots[i]] = find_category(categories[i], known, n_spellings[i]);
    for (i = 0; i < N_INSTRUCTIONS; i++) run(code + i, slots);
    for (i = 0; i < N_OUTPUTS; i++) outputs[i] = slots[output_slots[i]];
    for (i = 0; i == 0 || i < N_CLASSES; i++) {
        const double rank = i != POSITIVE_CLASS ? outputs[i] : outputs[i] >= THRESHOLD ? 2 : -1;
        if (!isfinite(outputs[i])) return -1;
        if (rank > best) best = rank, predicted = i;
    }
    return predicted;
}
