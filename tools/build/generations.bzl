"""The generations of cards that nvcc compiles for. See docs/building.md."""

load("@cuda//:toolkit.bzl", "LOCAL_CARDS", "TOOLKIT_CARDS")

# The choices of --define=cuda_archs. sm_N is machine code, and compute_N is PTX.
CHOICES = {
    "all": ["sm_75", "sm_80", "sm_90a", "sm_100", "sm_120", "compute_90"],
    "everyday": ["compute_80"],  # and machine code: see _codes()
    "quick": ["sm_90a"],
    "turing": ["compute_75"],
    "portable": ["compute_80"],
    "blackwell": ["compute_90"],
}

_PACKAGING = str(Label(":packaging"))

# Transitions cannot change a --define, so //:dist widens the choice through this setting.
GENERATION_ATTRS = {"_packaging": attr.label(default = _PACKAGING)}

_PackagingInfo = provider(doc = "Whether a target is being built for //:dist.", fields = ["on"])

packaging_setting = rule(
    lambda ctx: _PackagingInfo(on = ctx.build_setting_value),
    build_setting = config.bool(),
)

for_all_cards = transition(
    implementation = lambda _settings, attr: {_PACKAGING: attr.all_cards},
    inputs = [],
    outputs = [_PACKAGING],
)

def _number(code):
    return int(code.split("_")[1].rstrip("a"))

def _machine_code_for(card):
    """Machine code also runs on the later cards of its major version."""
    return {7: "sm_75", 9: "sm_90a"}.get(card // 10, "sm_{}".format(card // 10 * 10))

def _codes(ctx):
    choice = ctx.var.get("cuda_archs", "all" if ctx.attr._packaging[_PackagingInfo].on else "everyday")
    if choice not in CHOICES:
        fail("--define=cuda_archs is '{}': use one of {}".format(choice, ", ".join(CHOICES)))
    local = []
    if choice == "everyday":
        # Without a card, Hopper's kernels are still compiled, since PTX for compute_80 lacks them.
        local = [_machine_code_for(card) for card in LOCAL_CARDS if card >= 75] or ["sm_90a"]
    known = {code: True for code in CHOICES[choice] + local if _number(code) in TOOLKIT_CARDS}
    return sorted(known, key = lambda code: (code.startswith("compute"), _number(code)))

def gencode_flags(ctx):
    """nvcc's options for the chosen generations.

    Args:
      ctx: That of a rule with GENERATION_ATTRS.

    Returns:
      One option for each pass of the front end. Cards after Hopper share compute_90's pass, so
      their machine code comes from PTX that an H100 can test.
    """
    passes = {}
    for code in _codes(ctx):
        source = "compute_90" if _number(code) > 90 else code.replace("sm", "compute")
        passes.setdefault(source, []).append(code)
    return [
        "-gencode=arch={},code={}".format(source, "[{}]".format(",".join(codes)) if codes[1:] else codes[0])
        for source, codes in passes.items()
    ]

def _generation_list(ctx):
    output = ctx.actions.declare_file(ctx.label.name + ".c")
    items = "".join(['"{}", '.format(code) for code in _codes(ctx)])
    ctx.actions.write(output, "const char *const {}[] = {{{}0}};\n".format(ctx.label.name, items))
    return DefaultInfo(files = depset([output]))

generation_list = rule(
    _generation_list,
    doc = "NAME.c, which defines NAME as the chosen generations' names, and then NULL.",
    attrs = GENERATION_ATTRS,
)
