"""Random expressions have OpenTofu's values, types and errors.

EXPRESSION_SEED picks other ones. About one in 10,000 is then a conditional that only OpenTofu refuses.
"""

import base64
import json
import os
import random
import re
from pathlib import Path

from harness.expressions import Generator
from harness.objects import condition, manifest, provider

SEED = int(os.environ.get("EXPRESSION_SEED", "1"))
COUNT = 3000
PER_OBJECT = 250


def literal(text):
    return json.dumps(text, ensure_ascii=False).replace("${", "$${").replace("%{", "%%{")


def tofu_json(tofu, expression):
    printed = tofu.call("console", input=f"base64encode(jsonencode({expression}))").stdout
    return json.loads(base64.b64decode(json.loads(printed.splitlines()[-1])))


def tofu_types(tofu, expression):
    """The type of each element of a tuple, as a constraint."""

    def attribute(found):
        name = found[2] if re.fullmatch(r"[^\W\d][\w-]*", found[2]) else literal(found[2])
        return f"{found[1]}{name} = "

    printed = tofu.call("console", input=f"type({expression})").stdout
    inside = printed[printed.index("tuple([\n") :].strip().removeprefix("tuple([\n").removesuffix("])")
    inside = re.sub(r"^((?:    )+)(.*): ", attribute, inside, flags=re.M)
    elements = re.split(r"^    (?=\w)", re.sub(r"\bdynamic\b", "any", inside), flags=re.M)[1:]
    return [text.strip(" ,\n") for text in elements]


def our_results(local, expressions):
    keepers = [(f'keepers["{at}"]', text) for at, text in enumerate(expressions)]
    parts = [keepers[start : start + PER_OBJECT] for start in range(0, len(keepers), PER_OBJECT)]
    pets = [manifest("random", "Pet", f"p{index}", expressions=dict(part)) for index, part in enumerate(parts)]
    statuses, found = local.run("apply", [provider("random"), *pets]), {}
    for pet in pets:
        status = statuses[pet["metadata"]["name"]]
        assert condition(status, "Synced") == ("True", "UpToDate"), status
        found |= status["atProvider"]["keepers"]
    return [found[str(at)] for at in range(len(expressions))]


def test_values_types_and_errors_are_those_of_tofu(tofu, local):
    generator = Generator(SEED)
    expressions = [generator.expression(depth=2 + index % 2) for index in range(COUNT)]
    # In a tuple even a null must have the right type to be equal. An error gives the empty one.
    tofu.configure("locals {\n  all = [\n" + "".join(f"try([{text}], []),\n" for text in expressions) + "]\n}\n")
    values = tofu_json(tofu, "[for result in local.all : jsonencode(result)]")
    types = tofu_types(tofu, "local.all")
    checks = [
        f"[for it in [try([{text}], [])] : "
        f'"${{it == convert(jsondecode({literal(value)}), {ty})}} ${{jsonencode(it)}}"][0]'
        for text, value, ty in zip(expressions, values, types, strict=True)
    ]
    outcomes = zip(expressions, values, types, our_results(local, checks), strict=True)
    wrong = [
        f"{text}\n  tofu: {value} {''.join(ty.split())}\n  here: {ours}"
        for text, value, ty, ours in outcomes
        if ours != f"true {value}"
    ]
    assert not wrong, f"{len(wrong)} differ:\n" + "\n".join(sorted(wrong, key=len)[:25])
    assert 0.1 < values.count("[]") / COUNT < 0.4
    assert len(set(types)) > 150


def test_base64gzip_gives_the_bytes_of_tofu(tofu, local):
    """The long texts fill several blocks, slide the window, and are in part too mixed to shrink."""
    chance = random.Random(SEED)
    letters = [chr(code) for code in [*range(35, 127), *range(0x4E00, 0x9000)] if chr(code) not in "$%\\"]
    words = ["".join(chance.choices(letters[:25], k=chance.randint(1, 9))) for _ in range(300)]
    texts = [literal(" ".join(chance.choices(words, k=count))) for count in (0, 1, 5, 40, 300, 2000, 9000)]
    texts += [literal("".join(chance.choices(letters, k=count))) for count in (10, 60, 15000)]
    texts += ['format("%200000s", "")', 'join("", [for n in range(1000) : join(n % 7, range(n % 90, n / 4 + 90))])']
    texts += ['join("", flatten([for a in range(5) : [for b in range(999) : base64sha256(a * b)]]))']
    expressions = [f"sha256(base64gzip({text}))" for text in texts]
    tofu.configure("locals {\n  all = [\n" + ",\n".join(expressions) + "\n]\n}\n")
    assert our_results(local, expressions) == tofu_json(tofu, "local.all")


def test_rsadecrypt_reads_each_form_of_a_key(tofu, local):
    tofu.configure('resource "tls_private_key" "it" { algorithm = "RSA" }')
    key = tofu.apply()["resources"][0]["instances"][0]["attributes"]
    modulus = int.from_bytes(base64.b64decode(key["public_key_openssh"].split()[1])[-256:])
    padded = b"\0\2" + b"\1" * 246 + b"\0hunter2"
    message = base64.b64encode(pow(int.from_bytes(padded), 65537, modulus).to_bytes(256)).decode()
    forms = [key[f"private_key_{form}"] for form in ("pem", "pem_pkcs8", "openssh")]
    expressions = [f'rsadecrypt("{message}", {literal(form)})' for form in forms]
    assert our_results(local, expressions) == tofu_json(tofu, f"[{', '.join(expressions)}]") == ["hunter2"] * 3


def test_each_name_of_an_encoding_means_what_it_does_in_tofu(tofu, local):
    """An encoding's first name is tried on every byte, and all its names on letters of many scripts."""
    table = (Path(__file__).parents[1] / "src/expression/functions/charset/tables.rs").read_text(encoding="utf-8")
    encodings = [names.replace("\\", "").split() for names in re.findall(r'"([^"]+)"', table.split("];")[0])]
    every_byte = json.dumps([base64.b64encode(bytes([byte])).decode() for byte in range(256)])
    letters = 'split("", "a[Ж€あ한中אا─αก")'
    # Alone, the bytes that shift between character sets mean nothing.
    stateless = [names[0] for names in encodings if names[0] != "iso-2022-jp"]
    decoded = [f'[for b in {every_byte} : try(textdecodebase64(b, "{name}"), null)]' for name in stateless]
    encoded = [f'[for c in {letters} : try(textencodebase64(c, "{name}"), null)]' for it in encodings for name in it]
    expressions = [f"base64encode(jsonencode({text}))" for text in decoded + encoded]
    tofu.configure("locals {\n  all = [\n" + ",\n".join(expressions) + "\n]\n}\n")
    outcomes = zip(expressions, our_results(local, expressions), tofu_json(tofu, "local.all"), strict=True)
    assert len(encodings) > 50
    assert [text[-40:] for text, ours, theirs in outcomes if ours != theirs] == []
