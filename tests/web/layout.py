"""Measures the page in a browser."""

# Each line of text that is cut off at a side, and each gap in a row that has room for two lines.
MISPLACED = """(() => {
    const found = [], width = %d;
    const boxes = root => {
        const all = [], nodes = document.createTreeWalker(root, NodeFilter.SHOW_TEXT);
        while (nodes.nextNode()) {
            const range = new Range();
            range.selectNode(nodes.currentNode);
            for (const box of range.getClientRects()) all.push([box, nodes.currentNode.data]);
        }
        return all.sort((a, b) => a[0].top - b[0].top);
    };
    for (const [box, text] of boxes(document.body))
        if (box.left < 0 || box.right > width) found.push(`off the screen: ${text}`);
    for (const row of document.querySelectorAll("article")) {
        const own = row.getBoundingClientRect();
        let bottom = own.top;
        for (const [box, text] of [...boxes(row), [{top: own.bottom}, row.innerText]]) {
            if (box.top - bottom > 30) found.push(`blank space at: ${text}`);
            bottom = Math.max(bottom, box.bottom);
        }
    }
    return found;
})()"""
# WCAG's ratio of each piece of text to what is painted behind it.
LEAST_CONTRAST = """(() => {
    const paint = new OffscreenCanvas(1, 1).getContext("2d");
    const light = colours => {
        for (paint.fillStyle of colours) paint.fillRect(0, 0, 1, 1);
        const [r, g, b] = [...paint.getImageData(0, 0, 1, 1).data]
            .map(v => ((v / 255 + 0.055) / 1.055) ** 2.4);
        return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
    };
    const behind = e => e ? [...behind(e.parentElement), getComputedStyle(e).backgroundColor] : [];
    document.body.style.background = "Canvas";
    return Math.min(...[...document.querySelectorAll("h1, h3, p, a, code, .badge")].map(e => {
        const ratio = light([getComputedStyle(e).color]) / light(behind(e));
        return Math.max(ratio, 1 / ratio);
    }));
})()"""


def check_fit(browser, size):
    width, height = size
    assert browser.evaluate("document.documentElement.scrollWidth") <= width
    assert browser.evaluate(MISPLACED % width) == []
    assert max(browser.each("header, .caveat", "e.getBoundingClientRect().bottom")) < height
