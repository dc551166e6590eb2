"""The spellings of LaTeX and Unicode mathematics, and the one that stands for each."""

import unicodedata


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


_GREEK = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi "
    "rho sigma tau upsilon phi chi psi omega"
)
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
    r"\le": r"\leq \leqslant ≤", r"\ge": r"\geq \geqslant ≥", r"\ne": r"\neq ≠", r"<": r"\lt", r">": r"\gt",
    r"\approx": r"\simeq \approxeq \cong \thickapprox ≈ ≃", r"\propto": r"∝", r"\sim": r"∼ \thicksim",
    r"\coloneqq": r":= \coloneq \doteq \triangleq \defeq \eqdef \colonequals ≔ ≐ ≜", r"\eqqcolon": r"=:",
    r"\equiv": r"≡", r"\leftarrow": r"\gets \longleftarrow ←", r"\in": r"∈", r"\subset": r"\subseteq",
    r"\to": r"\rightarrow \longrightarrow \mapsto →", r"\Rightarrow": r"\implies \Longrightarrow ⇒ ⟹",
    r"\Leftrightarrow": r"\iff \Longleftrightarrow ⇔", r"\therefore": r"∴", r"\forall": r"∀",
    r"\cdot": r"\cdotp \centerdot \bullet · ⋅", r"\times": r"×", r"-": r"− –", r"*": r"\ast \star",
    r"/": r"\div ÷", r"|": r"\mid \vert \lvert \rvert ∣", r"\|": r"\Vert \lVert \rVert \parallel ‖ ∥",
    r":": r"\colon", r"\dots": r"\ldots \cdots \dotsc \dotsb ... …", r"\top": r"\intercal ⊤", r"'": r"′ ’",
    r"\frac": r"\dfrac \tfrac \cfrac \nicefrac", r"\log": r"\ln",
    r"\nabla": r"\triangledown \bigtriangledown ∇", r"\partial": r"∂", r"\sum": r"∑", r"\prod": r"∏",
    r"\int": r"\iint \iiint ∫", r"\infty": r"∞", r"\sqrt": r"√", r"\epsilon": r"\varepsilon ϵ",
    r"\phi": r"\varphi ϕ", r"\theta": r"\vartheta", r"\rho": r"\varrho", r"\mu": r"µ", r"\hat": r"\widehat",
    r"\tilde": r"\widetilde", r"\bar": r"\overline", r"\quad": r"\qquad", r"[": r"\lbrack",
    r"]": r"\rbrack", r"\{": r"\lbrace", r"\}": r"\rbrace", "\\\\": r"\cr \newline", r"\mathbb{E}": r"𝔼",
    r"\langle": r"⟨", r"\rangle": r"⟩", r"\overset": r"\stackrel",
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
WORDS = _set(r"KL Var var Cov cov sg tr Tr old ref new std GAE Pr ln log exp max min arg IS PG TD MC")
"""Short runs of letters that are one word even when typed bare. So is any run of four."""

SPACING = _set(
    r"\, \; \: \! \> ~ \enspace \thinspace \displaystyle \textstyle \scriptstyle \scriptscriptstyle "
    r"\limits \nolimits \small \footnotesize \scriptsize \tiny \large \Large \normalsize \bf \it "
    r"\allowbreak \displaybreak \qedhere \qed \square \blacksquare \hfill \strut \mathstrut \relax \xspace "
    r"\protect \space \nobreak $ "
) | {"\\ ", "\\\n"}
SIZES = frozenset(
    ["\\left", "\\right", "\\middle", "\\mleft", "\\mright"]
    + [f"\\{size}{side}" for size in ("big", "Big", "bigg", "Bigg") for side in ("", "l", "r", "m")]
)
TRANSPARENT = _set(
    r"\boxed \cancel \bcancel \xcancel \underline \mathbf \boldsymbol \bm \pmb \bold \vec \mathop \mathrel "
    r"\mathbin \mathord \mathclap \mathllap \mathrlap \smash \ensuremath \lefteqn \shoveleft \shoveright "
    r"\Aboxed \mathnormal "
)
"""Commands that only dress their argument. They do not group it."""
COLOURED = _set(r"\textcolor \colorbox \cancelto \class \cssId")
"""The same, after one more argument."""
DISCARDED = _set(r"\color \hspace \vspace \phantom \hphantom \vphantom \mspace \require")
"""Commands that are dropped with their argument."""
TEXT = _set(
    r"\text \textrm \textit \textbf \textsf \texttt \textsc \textup \textnormal \mbox \hbox \intertext "
    r"\shortintertext "
)
UPRIGHT = _set(r"\mathrm \operatorname \mathsf \mathtt \mathit")
FONTS = {
    "\\mathbb": "\\mathbb",
    "\\mathbbm": "\\mathbb",
    "\\mathds": "\\mathbb",
    "\\Bbb": "\\mathbb",
    "\\mathcal": "\\mathcal",
    "\\mathscr": "\\mathcal",
    "\\mathfrak": "\\mathcal",
}
MATRICES = ("pmatrix", "bmatrix", "matrix", "smallmatrix", "cases", "dcases")

CUSTOMARY_MACROS = r"""
\def\E{\mathbb{E}} \def\EE{\mathbb{E}} \def\R{\mathbb{R}} \def\KL{\mathrm{KL}} \def\Var{\mathrm{Var}}
\def\Cov{\mathrm{Cov}} \def\grad{\nabla} \def\eps{\epsilon} \def\clip{\mathrm{clip}} \def\given{\mid}
\def\norm#1{\|#1\|} \def\abs#1{|#1|} \def\dd{\mathrm{d}} \def\tr{\mathrm{tr}}
"""
"""What these names mean on sites that define them outside the page."""
