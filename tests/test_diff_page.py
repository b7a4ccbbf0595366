"""The page of `tensorcell diff --html`, in headless Chromium. `make test-page` runs these."""

import html
import json
import os
import re
import shutil
import subprocess

import onnx
import pytest

from oracle import model_from

pytestmark = pytest.mark.browser

FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--allow-file-access-from-files",
    *(["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []),
]

# The page forbids scripts, so another one holds it in a frame and measures it from outside.
PROBE = """<!doctype html><iframe src="page.html" width="1300" height="900"></iframe><pre></pre><script>
onload = () => {
  const page = frames[0].document, all = (selector, root = page) => [...root.querySelectorAll(selector)];
  all("details").forEach(details => details.open = true);
  const box = element => element.getBoundingClientRect();
  const within = (a, b) => a.left >= b.left && a.right <= b.right && a.top >= b.top && a.bottom <= b.bottom;
  const apart = (a, b) => a.right <= b.left || b.right <= a.left || a.bottom <= b.top || b.bottom <= a.top;
  const tidy = svg => {
    const boxes = all("rect", svg).map(box);
    return boxes.every((a, i) => within(a, box(svg)) && boxes.slice(0, i).every(b => apart(a, b)));
  };
  const cards = figure => all("g:not(.same)", figure).map(g => `${g.classList} ${all("text", g)[0].textContent}`);
  document.querySelector("pre").textContent = JSON.stringify({
    tags: [...new Set(all("*").map(element => element.localName))],
    attributes: [...new Set(all("*").flatMap(element => element.getAttributeNames()))],
    loads: frames[0].performance.getEntriesByType("resource").length,
    text: page.body.textContent,
    fits: page.documentElement.scrollWidth <= page.documentElement.clientWidth,
    tidy: all("svg").every(tidy) && all("text").every(it => within(box(it), box(all("rect", it.parentNode)[0]))),
    regions: all(".region").map(region => {
      const [left, right] = all("figure", region);
      const beside = box(left).top == box(right).top && box(left).right <= box(right).left;
      return { title: all("summary", region)[0].textContent, before: cards(left), after: cards(right), beside };
    }),
  });
};
</script>"""


def shown(tc, before, after):
    """What Chromium makes of the page."""
    chromium = os.environ.get("CHROMIUM") or shutil.which("chromium")
    assert chromium, "install Chromium, or name it in CHROMIUM"
    tc.ok("diff", before, after, "--html", "page.html")
    probe = (tc.folder / tc.write("probe.html", PROBE)).as_uri()
    command = [chromium, *FLAGS, f"--user-data-dir={tc.folder / 'profile'}", "--dump-dom", probe]
    dom = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout
    page = json.loads(html.unescape(re.search(r"<pre>(.*?)</pre>", dom, re.DOTALL)[1]))
    assert page["loads"] == 0 and page["fits"] and page["tidy"]
    assert all(region["beside"] for region in page["regions"])
    return page


def test_thousands_of_nodes_make_one_region(tc):
    def layers(body):
        lines = "\n".join(body.format(index, index + 1) for index in range(1500))
        return f"graph (v0: f32[N,2]) -> (v1500) {{ w = f32[2,2]{{1, 2, 3, 4}}  b = f32[2]{{5, 6}}\n{lines} }}"

    tc.write("a.tcg", layers("m{0} = MatMul(v{0}, w)  s{0} = Add(m{0}, b)  v{1} = Tanh(s{0})"))
    tc.write("b.tcg", layers("s{0} = Gemm(v{0}, w, b)  v{1} = Tanh(s{0})"))
    (region,) = shown(tc, "a.tcg", "b.tcg")["regions"]
    assert region["title"].startswith("1500\N{MULTIPLICATION SIGN}")
    assert (region["before"], region["after"]) == (["removed MatMul", "removed Add"], ["added Gemm"])


def test_a_huge_tangled_region_is_cut_and_stays_tidy(tc):
    lines = "\n".join(f"v{index + 1} = Add(v{index}, v{index * 7 // 10})" for index in range(5000))
    tc.write("a.tcg", f"graph (v0: f32[N]) -> (y) {{ {lines}  y = Neg(v5000) }}")
    page = shown(tc, "a.tcg", tc.write("b.tcg", "graph (v0: f32[N]) -> (y) { y = Neg(v0) }"))
    (region,) = page["regions"]
    assert f"without the last {5000 - len(region['before'])} nodes" in page["text"]
    assert (tc.folder / "page.html").stat().st_size < 1 << 20


def test_text_from_a_model_stays_text(tc):
    def pair(text):
        for name, operator in (("a", "Relu"), ("b", text)):
            model = model_from("net (float[N] x) => (float[N] y) { t = Add(x, w)  y = Relu(t) }", w=(1,))
            add, last = model.graph.node
            last.op_type, last.name, model.doc_string = operator, text, name + text
            model.graph.initializer[0].name = add.input[1] = text
            model.graph.initializer[0].raw_data = name.encode() * 4
            model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = name + text
            add.attribute.append(onnx.helper.make_attribute(text, name + text))
            onnx.helper.set_model_props(model, {text: name})
            tc.write(f"{name}{text.replace('/', '')}.onnx", model)
        return shown(tc, *(f"{name}{text.replace('/', '')}.onnx" for name in "ab"))

    markup = "\"'></title></svg><img src=x onerror=f()><script>&lt;"
    plain, hostile = pair("plain"), pair(markup)
    assert (hostile["tags"], hostile["attributes"]) == (plain["tags"], plain["attributes"])
    assert markup in hostile["text"] and "script" not in hostile["tags"]
