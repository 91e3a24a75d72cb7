"""Random expressions that mix operators, collections and functions. Most are well typed, and some are not."""

import random
import re

# Each <kind> in a form is filled with another expression. Fractions are binary, so that decimals and floats agree.
LEAVES = {
    "str": ['""', '"a"', '"b"', '"B"', '"a b"', '"1"', '"10"', '"true"', '"é"', '"a,b"', "tostring(null)"],
    "num": ["0", "1", "2", "3", "9", "10", "-1", "0.5", "12345678901"],
    "bool": ["true", "false"],
    "seq": ["[]", '["a"]', '["b", "a"]', "[10, 9]", '[1, "a"]', "tolist([])", "toset([])", "range(0)", "range(2)"],
    "map": ["{}", "{a = 1}", '{a = "x", b = "y"}', '{a = 1, b = "x"}', "tomap({})", "tomap({a = 1})"],
}
RESULTS = {
    "str": """
        "${<str>}-${<num>}" ; "%{ if <bool> }y%{ else }${<str>}%{ endif }" ; upper(<str>) ; title(<str>)
        "%{ for k, v in <seq> }${k}=${jsonencode(v)},%{ endfor }" ; join("-", <seq>) ; jsonencode(<any>)
        tostring(<prim>) ; format("%v|%s", <prim>, <str>) ; substr(<str>, <index>, <index>) ; md5(yamlencode(<any>))
        replace(<str>, "a", <str>) ; coalesce(<str>, <prim>) ; trimprefix(<str>, <str>) ; base64gzip(<str>)
        urldecode(urlencode(<str>)) ; uuidv5("dns", <str>) ; textencodebase64(<str>, "UTF-16LE")
    """,
    "num": """
        (<num> + <num>) ; (<num> - <num>) ; (<num> * 3) ; (<num> / 4) ; (-max(<num>, 1)) ; length(<seq>)
        length(<map>) ; length(<str>) ; max(<num>, <num>) ; sum(<seq>) ; tonumber(<prim>) ; floor(<num>)
        index(<seq>, <prim>) ; min(<seq>...)
    """,
    "bool": """
        (<any> == <any>) ; (<seq> == <seq>) ; (<map> != <map>) ; (<seq> == []) ; (<map> == {}) ; (<any> != null)
        (<num> < <num>) ; (<bool> && <bool>) ; (<bool> || <bool>) ; (!<bool>) ; contains(<seq>, <prim>)
        can(<any>) ; alltrue(<seq>) ; anytrue([<bool>, <bool>]) ; tobool(<prim>) ; startswith(<str>, <str>)
    """,
    "seq": """
        [<any>] ; [<any>, <any>] ; [<prim>, <prim>] ; [<str>, <str>, <str>] ; [<map>, <map>] ; [<seq>, <seq>]
        tolist(<seq>) ; tolist(<seq>) ; toset(<seq>) ; toset(<seq>) ; toset([<map>, <map>, <map>])
        concat(<seq>, <seq>) ; concat(tolist(<seq>), tolist(<seq>)) ; flatten(<seq>) ; distinct(<seq>)
        compact(<seq>) ; reverse(<seq>) ; sort(<seq>) ; slice(<seq>, 0, <index>) ; keys(<map>) ; values(<map>)
        setunion(<seq>, <seq>) ; setintersection(<seq>, <seq>) ; setsubtract(<seq>, <seq>) ; split(",", <str>)
        setproduct(<seq>, <seq>) ; chunklist(<seq>, <index>) ; coalescelist(<seq>, <seq>) ; <any>[*] ; <seq>[*]
        tolist([<map>, <map>])[*].a ; [for v in <seq> : v] ; [for k, v in <map> : [k, v]] ; regexall("(a)|b", <str>)
        [for k, v in <seq> : k if <bool>] ; formatlist("%s!", <seq>) ; matchkeys(<seq>, <seq>, <seq>)
        (true ? null : <seq>)
    """,
    "map": """
        {a = <any>} ; {a = <prim>, b = <prim>} ; {a = <any>, b = <any>} ; {b = <seq>, c = <seq>} ; {(<str>) = <any>}
        {a = <map>, c = <map>} ; {a = <prim>, a = <any>} ; tomap(<map>) ; tomap(<map>) ; merge(<map>, <map>)
        merge(tomap(<map>), tomap(<map>)) ; merge(<map>, null) ; zipmap(["a", "b"], <seq>) ; transpose(<map>)
        {for k, v in <map> : k => v} ; {for v in <seq> : <str> => v...} ; (true ? null : <map>)
    """,
}
# These give a value of the kind that stands for <same>, or of any kind.
PICKS = """
    (<bool> ? <same> : <same>) ; (<bool> ? <same> : <same>) ; try(<same>, <same>) ; coalesce(<same>, <same>)
    lookup({a = <same>}, "b", <same>) ; lookup(tomap({a = <same>}), <str>, <same>) ; element([<same>, <same>], <index>)
    one(toset([<same>])) ; tolist([<same>, <same>])[0] ; jsondecode(jsonencode(<same>))
"""
OPEN = """
    null ; null ; <seq>[<index>] ; <map>.a ; <map>[<str>] ; lookup(<map>, "a", <any>) ; element(<seq>, <index>)
    one(<seq>) ; (<bool> ? <any> : null) ; (<bool> ? <any> : <any>)
"""
STRAY_SHARE = 0.03


def forms(text: str) -> list[str]:
    return [form.strip() for form in re.split(" ; |\n", text) if form.strip()]


class Generator:
    def __init__(self, seed: int) -> None:
        self.random = random.Random(seed)

    def expression(self, kind: str = "any", depth: int = 3) -> str:
        pick = self.random.choice
        if kind == "index":
            return pick(["0", "0", "1", "1", "2", "-1"])
        if kind == "prim":
            kind = pick(["str", "str", "num", "bool"])
        if kind == "any" or self.random.random() < STRAY_SHARE:
            kind = pick([*LEAVES, "seq", "map", "open"])
        if depth == 0 or self.random.random() < 0.12 * (4 - depth):
            return "(null)" if kind == "open" else f"({pick(LEAVES[kind])})"
        table = OPEN if kind == "open" else PICKS if self.random.random() < 0.25 else RESULTS[kind]
        form = pick(forms(table)).replace("<same>", f"<{kind}>")
        return "(" + re.sub(r"<(\w+)>", lambda found: self.expression(found[1], depth - 1), form) + ")"
