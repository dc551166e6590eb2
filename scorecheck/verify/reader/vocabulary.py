"""The spellings of LaTeX and Unicode mathematics, and the one that stands for each."""

import unicodedata

_GREEK = "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau upsilon phi chi psi omega"  # noqa: E501
LETTERS = {
    f"\\{spelled}": unicodedata.lookup(f"GREEK {case} LETTER {name.replace('lambda', 'lamda')}")
    for name in _GREEK.split()
    for spelled, case in ((name, "SMALL"), (name.title(), "CAPITAL"))
} | {"\\ell": "ℓ"}
ACCENTS = {"\\hat": "\u0302", "\\tilde": "\u0303", "\\bar": "\u0304", "\\dot": "\u0307", "\\check": "\u030c"}

RELATIONS = {
    "=": "=", "\\approx": "≈", "\\propto": "∝", "\\le": "≤", "\\ge": "≥", "<": "<", ">": ">", "\\ne": "≠",
    "\\coloneqq": ":=", "\\eqqcolon": "=:", "\\equiv": "≡", "\\leftarrow": "←", "\\sim": "~", "\\in": "∈",
    "\\to": "→", "\\subset": "⊂", "\\ll": "≪", "\\gg": "≫", "\\perp": "⊥",
}  # fmt: skip
IMPLICATIONS = ("\\Rightarrow", "\\Leftrightarrow", "\\therefore")

_SPELLINGS = {
    "\\le": "\\leq \\leqslant ≤", "\\ge": "\\geq \\geqslant ≥", "\\ne": "\\neq ≠", "<": "\\lt", ">": "\\gt",
    "\\approx": "\\simeq \\approxeq \\cong \\thickapprox ≈ ≃", "\\propto": "∝", "\\sim": "∼ \\thicksim",
    "\\coloneqq": ":= \\coloneq \\doteq \\triangleq \\defeq \\eqdef \\colonequals ≔ ≐ ≜", "\\eqqcolon": "=:",
    "\\equiv": "≡", "\\leftarrow": "\\gets \\longleftarrow ←", "\\in": "∈", "\\subset": "\\subseteq",
    "\\to": "\\rightarrow \\longrightarrow \\mapsto →", "\\Rightarrow": "\\implies \\Longrightarrow ⇒ ⟹",
    "\\Leftrightarrow": "\\iff \\Longleftrightarrow ⇔", "\\therefore": "∴", "\\forall": "∀",
    "\\cdot": "\\cdotp \\centerdot \\bullet · ⋅", "\\times": "×", "-": "− –", "*": "\\ast \\star", "/": "\\div ÷",
    "|": "\\mid \\vert \\lvert \\rvert ∣", "\\|": "\\Vert \\lVert \\rVert \\parallel ‖ ∥", ":": "\\colon",
    "\\dots": "\\ldots \\cdots \\dotsc \\dotsb ... …", "\\top": "\\intercal ⊤", "'": "′ ’",
    "\\frac": "\\dfrac \\tfrac \\cfrac \\nicefrac", "\\log": "\\ln", "\\nabla": "\\triangledown \\bigtriangledown ∇",
    "\\partial": "∂", "\\sum": "∑", "\\prod": "∏", "\\int": "\\iint \\iiint ∫", "\\infty": "∞", "\\sqrt": "√",
    "\\epsilon": "\\varepsilon ϵ", "\\phi": "\\varphi ϕ", "\\theta": "\\vartheta", "\\rho": "\\varrho", "\\mu": "µ",
    "\\hat": "\\widehat", "\\tilde": "\\widetilde", "\\bar": "\\overline", "\\quad": "\\qquad",
    "[": "\\lbrack", "]": "\\rbrack", "\\{": "\\lbrace", "\\}": "\\rbrace", "\\\\": "\\cr \\newline",
    "\\mathbb{E}": "𝔼", "\\langle": "⟨", "\\rangle": "⟩", "\\overset": "\\stackrel",
}  # fmt: skip
SYNONYMS = {letter: command for command, letter in LETTERS.items()} | {
    other: standard for standard, others in _SPELLINGS.items() for other in others.split()
}

OPERATORS = {
    "log": "\\log", "ln": "\\log", "exp": "\\exp", "max": "\\max", "min": "\\min", "arg": "\\arg",
    "argmax": "\\argmax", "argmin": "\\argmin", "pr": "\\Pr", "prob": "\\Pr", "tanh": "\\tanh",
    "maximize": "\\max", "minimize": "\\min", "maximise": "\\max", "minimise": "\\min",
}  # fmt: skip
"""Words that are the same as a command, however they are set."""
WORDS = frozenset(
    ["KL", "Var", "var", "Cov", "cov", "sg", "tr", "Tr", "old", "ref", "new", "std", "GAE", "Pr", "ln", "log", "exp", "max", "min", "arg", "IS", "PG", "TD", "MC"]
)
"""Short runs of letters that are one word even when typed bare. So is any run of four."""

SPACING = frozenset(
    ["\\,", "\\;", "\\:", "\\!", "\\ ", "\\>", "\\\n", "~", "\\enspace", "\\thinspace", "\\displaystyle", "\\textstyle", "\\scriptstyle", "\\scriptscriptstyle", "\\limits", "\\nolimits", "\\small", "\\footnotesize", "\\scriptsize", "\\tiny", "\\large", "\\Large", "\\normalsize", "\\bf", "\\it", "\\allowbreak", "\\displaybreak", "\\qedhere", "\\qed", "\\square", "\\blacksquare", "\\hfill", "\\strut", "\\mathstrut", "\\relax", "\\xspace", "\\protect", "\\space", "\\nobreak", "$"]
)
SIZES = frozenset(
    ["\\left", "\\right", "\\middle", "\\mleft", "\\mright"]
    + [f"\\{size}{side}" for size in ("big", "Big", "bigg", "Bigg") for side in ("", "l", "r", "m")]
)
TRANSPARENT = frozenset(
    ["\\boxed", "\\cancel", "\\bcancel", "\\xcancel", "\\underline", "\\mathbf", "\\boldsymbol", "\\bm", "\\pmb", "\\bold", "\\vec", "\\mathop", "\\mathrel", "\\mathbin", "\\mathord", "\\mathclap", "\\mathllap", "\\mathrlap", "\\smash", "\\ensuremath", "\\lefteqn", "\\shoveleft", "\\shoveright", "\\Aboxed", "\\mathnormal"]
)
"""Commands that only dress their argument. They do not group it."""
COLOURED = frozenset(["\\textcolor", "\\colorbox", "\\cancelto", "\\class", "\\cssId"])
"""The same, after one more argument."""
DISCARDED = frozenset(["\\color", "\\hspace", "\\vspace", "\\phantom", "\\hphantom", "\\vphantom", "\\mspace", "\\require"])
"""Commands that are dropped with their argument."""
TEXT = frozenset(["\\text", "\\textrm", "\\textit", "\\textbf", "\\textsf", "\\texttt", "\\textsc", "\\textup", "\\textnormal", "\\mbox", "\\hbox", "\\intertext", "\\shortintertext"])
UPRIGHT = frozenset(["\\mathrm", "\\operatorname", "\\mathsf", "\\mathtt", "\\mathit"])
FONTS = {"\\mathbb": "\\mathbb", "\\mathbbm": "\\mathbb", "\\mathds": "\\mathbb", "\\Bbb": "\\mathbb", "\\mathcal": "\\mathcal", "\\mathscr": "\\mathcal", "\\mathfrak": "\\mathcal"}
MATRICES = ("pmatrix", "bmatrix", "matrix", "smallmatrix", "cases", "dcases")

CUSTOMARY_MACROS = r"""
\def\E{\mathbb{E}} \def\EE{\mathbb{E}} \def\R{\mathbb{R}} \def\KL{\mathrm{KL}} \def\Var{\mathrm{Var}}
\def\Cov{\mathrm{Cov}} \def\grad{\nabla} \def\eps{\epsilon} \def\clip{\mathrm{clip}} \def\given{\mid}
\def\norm#1{\|#1\|} \def\abs#1{|#1|} \def\dd{\mathrm{d}} \def\tr{\mathrm{tr}}
"""
"""What these names mean on sites that define them outside the page."""
