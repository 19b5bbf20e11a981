"""Equations on one line, such as (a+b)/2 and x², from Office's markup and from MathML."""

import re
from collections.abc import Sequence
from typing import Any

from recall.parsers.typography import Shift, shifted

OFFICE_MATH = "{http://schemas.openxmlformats.org/officeDocument/2006/math}"


def office_equation(element: Any) -> str:
    kind = element.tag.rpartition("}")[2]

    def parts(name: str) -> list[str]:
        return [office_equation(child) for child in element.iterfind(OFFICE_MATH + name)]

    def part(name: str) -> str:
        return "".join(parts(name))

    def setting(name: str, default: str) -> str:
        found = element.find(f"{OFFICE_MATH}{kind}Pr/{OFFICE_MATH}{name}")
        return default if found is None else str(found.get(f"{OFFICE_MATH}val", default))

    match kind:
        case "t":
            return element.text or ""
        case "del" | "moveFrom":
            return ""
        case "f" if setting("type", "") == "noBar":
            return f"{part('num')} choose {part('den')}"
        case "f":
            return _fraction(part("num"), part("den"))
        case "sSup" | "sSub" | "sSubSup":
            return _scripts(_grouped(part("e")), part("sub"), part("sup"))
        case "sPre":
            return _scripts("", part("sub"), part("sup")) + part("e")
        case "limLow":
            return _scripts(part("e"), part("lim"), "")
        case "limUpp":
            return _scripts(part("e"), "", part("lim"))
        case "rad":
            return _root(part("e"), part("deg"))
        case "nary":
            return f"{_scripts(setting('chr', '∫'), part('sub'), part('sup'))} {part('e')}"
        case "d":
            return setting("begChr", "(") + setting("sepChr", "|").join(parts("e")) + setting("endChr", ")")
        case "func":
            return f"{part('fName')} {part('e')}"
        case "acc":
            return part("e") + setting("chr", "\u0302")
        case "bar":
            return part("e") + "\u0305"
        case "m":
            return "; ".join(parts("mr"))
        case "mr":
            return ", ".join(parts("e"))
        case "eqArr":
            return "; ".join(parts("e"))
        case "oMathPara":
            return "\n".join(parts("oMath"))
    return "".join(map(office_equation, element))


def mathml(tag: str, parts: Sequence[str]) -> str:
    """Write one MathML element, given its children as they have been written."""
    match tag, parts:
        case (("annotation" | "annotation-xml" | "mphantom"), _):
            return ""
        case "mfrac", [above, below]:
            return _fraction(above, below)
        case (("msup" | "mover"), [base, raised]):
            return _scripts(_grouped(base), "", raised)
        case (("msub" | "munder"), [base, lowered]):
            return _scripts(base, lowered, "")
        case (("msubsup" | "munderover"), [base, lowered, raised]):
            return _scripts(base, lowered, raised)
        case "msqrt", _:
            return _root("".join(parts), "")
        case "mroot", [base, degree]:
            return _root(base, degree)
        case "mfenced", _:
            return f"({', '.join(parts)})"
    return {"mtable": "; ", "mtr": ", "}.get(tag, "").join(parts)


def _grouped(text: str) -> str:
    return text if re.fullmatch(r"[\w.]*|.|\([^()]*\)", text) else f"({text})"


def _fraction(above: str, below: str) -> str:
    """The outer brackets keep 3 and a half from becoming 31/2."""
    is_one_term = re.fullmatch(r"[\d.]+|[^\W\d]+", below)
    return f"({_grouped(above)}/{below if is_one_term else f'({below})'})"


def _scripts(base: str, lowered: str, raised: str) -> str:
    return base + shifted(lowered, Shift.LOWERED) + shifted(raised, Shift.RAISED)


def _root(base: str, degree: str) -> str:
    return f"{shifted(degree, Shift.RAISED)}√({base})"
