"""The names that JAX gives to its primitives and to their parameters.

They are no part of JAX's public interface. Each is tested against what JAX emits, so that a new
name fails a test, where it would otherwise only switch a fast path off.
"""

# Arithmetic.
POWER = "pow"
PRODUCT = "dot_general"
PRODUCT_AXES = "dimension_numbers"
PRODUCT_DTYPE = "preferred_element_type"
PRODUCT_PRECISION = "precision"
PRODUCT_SHARDING = "out_sharding"
SUMS = frozenset({"add", "add_any", "sub", "reduce_sum", "cumsum", PRODUCT})
ELEMENTWISE = frozenset({"add", "sub", "mul", "div", "max", "min", "select_n"})

# Changes of shape.
JOINS = frozenset({"concatenate", "stack"})
BROADCAST = "broadcast_in_dim"
BROADCAST_SHAPE = "shape"
BROADCAST_KEPT_AXES = "broadcast_dimensions"
RESHAPE = "reshape"
RESHAPE_SHAPE = "new_sizes"
RESHAPE_TRANSPOSITION = "dimensions"

# Calls of other functions.
JIT = "jit"
JIT_BODY = "jaxpr"
# Operations such as `searchsorted` are objects that one primitive carries.
HI_PRIMITIVE = "call_hi_primitive"
HI_OPERATION = "_prim"

# Functions with derivative rules of their own.
CUSTOM_JVP = "custom_jvp_call"
JVP_RULE = "jvp_jaxpr_fun"
CUSTOM_VJP = "custom_vjp_call"
VJP_FORWARD = "fwd_jaxpr_thunk"
VJP_BACKWARD = "bwd"
VJP_STRUCTURE = "out_trees"
CUSTOM_BODY = "call_jaxpr"
CUSTOM_CONST_COUNT = "num_consts"
CUSTOM_SEES_ZEROS = "symbolic_zeros"

# Calls into Python.
PURE_CALLBACK = "pure_callback"
CALLBACKS_WITH_EFFECTS = frozenset({"io_callback", "debug_callback", "debug_print"})
CALLBACKS = CALLBACKS_WITH_EFFECTS | {PURE_CALLBACK}
CALLBACK_FUNCTION = "callback"
CALLBACK_BATCHING = "vmap_method"
ONE_CALL_EACH = "sequential"  # the way of batching that suits any callback

# For each of these primitives, a parameter that has no bearing on its values.
INCIDENTAL = {
    JIT: "name",
    "remat2": "policy",  # It says what reverse mode stores, and what it computes again.
    "reduce": "computation",  # This is a Python function, whose trace is another parameter.
}

# Control flow, and the parameter that holds the body of each kind of call.
COND, COND_BRANCHES = "cond", "branches"
SCAN, SCAN_BODY, SCAN_LENGTH, SCAN_BACKWARDS = "scan", "jaxpr", "length", "reverse"
WHILE, WHILE_PARTS = "while", ("cond_jaxpr", "body_jaxpr")
WHILE_CONST_COUNTS = "cond_nconsts", "body_nconsts"
BODY_OF_CALL = {CUSTOM_JVP: CUSTOM_BODY, CUSTOM_VJP: CUSTOM_BODY, "remat2": "jaxpr"}

# Operations by what they make of an operand that moves.
CAST, CAST_DTYPE = "convert_element_type", "new_dtype"
BITS = "bitcast_convert_type"
CLAMP = "clamp"
LOOKUP = "SearchSorted"  # the class of that operation of HI_PRIMITIVE
QUOTIENT, REMAINDER = "div", "rem"
STOP_GRADIENT = "stop_gradient"
EQUALITIES = frozenset({"eq", "ne"})
COMPARISONS = frozenset({"lt", "le", "gt", "ge", "sign"})
EXTREMES, REDUCED_AXES = frozenset({"reduce_max", "reduce_min"}), "axes"
PLACES_OF_EXTREMES = frozenset({"argmax", "argmin"})
LARGEST = frozenset({"reduce_max", "argmax"})
CLIPS = frozenset({"max", "min"})
ROOTS = frozenset({"sqrt", "cbrt", POWER})
ABS, ANGLE = "abs", "atan2"
KINKS = EXTREMES | {ABS, "max", "min", CLAMP}
MAY_DIVIDE = frozenset({QUOTIENT, POWER, "integer_pow", "rsqrt"})
PRODUCTS = frozenset({"mul", PRODUCT})
INDEXING = frozenset({"gather", "dynamic_slice"})
EXPONENTIALS = frozenset({"exp", "exp2", "expm1"})
ACTIVATIONS = frozenset({"tanh", "logistic", "erf", "erfc"})
PULSES = EXPONENTIALS | ACTIVATIONS | {"cosh"}
LINEAR = (
    (SUMS - PRODUCTS)
    | JOINS
    | INDEXING
    | {BROADCAST, RESHAPE, CAST, STOP_GRADIENT, "neg", "select_n", "copy", "pad", "rev", "slice"}
    | {"squeeze", "transpose", "split", "unstack", "dynamic_update_slice", "scatter", "scatter-add"}
)
MONOTONE = EXPONENTIALS | {
    *("tanh", "logistic", "log", "log1p", "sqrt", "rsqrt", "sinh", "atan", "asin", "acos")
}
PIECEWISE_POLYNOMIAL = (LINEAR | PRODUCTS | KINKS | COMPARISONS | EQUALITIES) | {
    *(JIT, CUSTOM_JVP, CUSTOM_VJP, COND, "and", "or", "not", "floor", "ceil", "round"),
    *("integer_pow", "square"),
}
