"""What the browser tests of the console and of the registry share."""

from bench.harness import NODE_MODULES, TARGET

MARKUP = "<script>document.title='owned'</script><img src=x>\"'"
AXE = NODE_MODULES / "axe-core" / "axe.min.js"
# A word that lies on two lines has two boxes. Words too long for a phone's line, such as keys, may break.
BROKEN_WORDS = """() => {
    const texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT), broken = [];
    while (texts.nextNode()) {
        for (const word of texts.currentNode.data.matchAll(/(?<![^\\s])[\\p{L}]{2,16}(?![^\\s.,:])/gu)) {
            const range = new Range();
            range.setStart(texts.currentNode, word.index);
            range.setEnd(texts.currentNode, word.index + word[0].length);
            if (new Set([...range.getClientRects()].map((box) => Math.round(box.top))).size > 1) broken.push(word[0]);
        }
    }
    return broken;
}"""


def violations(page):
    page.evaluate(AXE.read_text())
    found = page.evaluate("axe.run().then((result) => result.violations)")
    return [(rule["id"], [node["html"][:200] for node in rule["nodes"][:3]]) for rule in found]


def check(page, name):
    """The page passes axe in light on a desk and in dark on a phone, where nothing overflows and no word breaks."""
    for scheme, width in (("dark", 360), ("light", 1180)):
        page.emulate_media(color_scheme=scheme)
        page.set_viewport_size({"width": width, "height": 760})
        page.screenshot(path=TARGET / "screenshots" / f"{name}-{scheme}.png", full_page=True)
        assert violations(page) == [], (name, scheme)
        assert page.evaluate("document.documentElement.scrollWidth") <= width, (name, scheme)
        assert page.evaluate(BROKEN_WORDS) == [], (name, scheme)
