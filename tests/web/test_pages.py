"""The pages in Chromium, against the API and a worker in local mode."""

import re

import pytest
from playwright.sync_api import expect

from onnxmill import Pipeline
from onnxmill_service.web.submitting import STARTERS
from tests.narrowing.support import perceptron
from tests.support.deployments import unique
from tests.support.job_models import INFER, endless, relu, with_weights
from tests.support.layered import layered_model
from tests.support.models import floats, parse, run_model
from tests.support.zoo import zoo_path

expect.set_options(timeout=60_000)

MARKUP = "<img src=x onerror=alert(1)>"
TO_13 = [{"type": "convert_opset", "opset": 13}, {"type": "simplify"}]


def state(page):
    return page.locator("h1 .badge")


def test_signing_in_and_out_by_keyboard(visitor, local):
    visitor.goto("/batches?state=failed")
    visitor.keyboard.type("not-a-key")
    visitor.keyboard.press("Enter")
    expect(visitor.get_by_role("alert")).to_contain_text("key")
    visitor.get_by_label("API key").press_sequentially(local.key)
    visitor.keyboard.press("Enter")
    visitor.wait_for_url(f"{local.url}/batches?state=failed")
    visitor.keyboard.press("Tab")
    expect(visitor.locator(":focus")).to_have_text("Skip to the content")
    visitor.get_by_role("button", name="Sign out").press("Enter")
    expect(visitor.get_by_label("API key")).to_be_visible()
    visitor.goto("/")
    expect(visitor.get_by_label("API key")).to_be_visible()


def test_a_sign_in_link_leads_nowhere_else_and_its_key_is_not_logged(visitor, local):
    visitor.goto(f"/sign-in?next=//localhost/#{local.key}")
    visitor.wait_for_url(f"{local.url}/")
    assert local.key not in local.logs() and local.key not in visitor.evaluate("document.cookie")


def test_a_model_goes_through_the_form_and_a_mistake_keeps_its_files(page, tmp_path):
    graph = with_weights(tmp_path)
    page.get_by_role("link", name="New job").click()
    page.get_by_label("Model", exact=True).set_input_files([graph, tmp_path / "w.bin"])
    page.get_by_label("Pipeline").fill("steps:\n  - type: convert_opset\n    opst: 13")
    page.get_by_role("button", name="Send the job").click()
    expect(page.locator("#pipeline-note")).to_contain_text("Did you mean 'opset'?")
    expect(page.get_by_label("Pipeline")).to_be_focused()

    page.get_by_label("Start from an example").select_option(label="Convert to opset 17")
    page.get_by_role("button", name="Send the job").click()
    expect(state(page)).to_have_text("succeeded")
    expect(page.get_by_role("heading", name="Verification")).to_contain_text("numeric")
    expect(page.get_by_role("heading", name="After opset")).to_contain_text("opset 17")
    for link in page.locator("dd div a").all():
        with page.expect_download() as download:
            link.click()
        download.value.save_as(tmp_path / "result" / download.value.suggested_filename)
    assert run_model(tmp_path / "result" / "model.onnx", {"x": floats(2, 64)})[0].shape == (2, 64)


def test_each_field_shows_its_own_mistake(page, local):
    page.goto("/new")
    page.get_by_label("Destination").fill("C:\\models")
    page.get_by_role("button", name="Send the job").click()
    expect(page.locator("#source-note")).to_contain_text("Choose a model's file")
    expect(page.locator("#destination-note")).to_contain_text("s3://")
    page.get_by_label("or its URI").fill(f"{local.zoo}/none.onnx")
    page.get_by_label("Destination").fill("")
    page.get_by_role("button", name="Send the job").click()
    expect(page.locator("#source-note")).to_contain_text("There is no file")


@pytest.mark.parametrize("title", STARTERS)
def test_each_starter_is_a_pipeline(title):
    assert Pipeline.from_text(STARTERS[title]).steps


def test_the_list_is_live_and_a_job_can_be_cancelled_and_retried(page, local):
    page.get_by_label("Label").fill("suite=pages")
    page.get_by_role("button", name="Filter").click()
    expect(page.get_by_text("No job fits")).to_be_visible()
    local.submit(local.put(endless(), unique("endless.onnx")), INFER, labels={"suite": "pages"})
    page.get_by_role("link", name="endless.onnx").click()
    for button, before in (("Cancel", "running"), ("Retry", "cancelled"), ("Cancel", "running")):
        expect(state(page)).to_have_text(before)
        page.get_by_role("button", name=button).press("Enter")
    expect(state(page)).to_have_text("cancelled")


def test_names_from_models_and_users_stay_text(page, local):
    model = parse(f'g (float["{MARKUP}"] "{MARKUP}") => (float[?] y) {{ y = Relu ("{MARKUP}") }}')
    source = local.put(model, unique(f"{MARKUP}.onnx"))
    done = local.run(source, INFER, labels={"note": MARKUP})
    failed = local.run(source, [{"type": "extract", "outputs": [f"{MARKUP}!"]}])
    for path in ("/", f"/jobs/{done['id']}", f"/jobs/{failed['id']}", f"/new?like={failed['id']}", f"/jobs/{MARKUP}"):
        page.goto(path)
        assert "onerror" in page.content() and page.locator("main img").count() == 0
    page.goto(f"/jobs/{failed['id']}")
    expect(page.get_by_role("alert")).to_contain_text(f"Did you mean '{MARKUP}'?")


def test_a_form_from_another_site_is_refused_and_a_reader_cannot_send_one(page, local):
    job = local.run(local.put(relu()), [{"type": "extract", "outputs": ["none"]}])
    cookies = "; ".join(f"{cookie['name']}={cookie['value']}" for cookie in page.context.cookies())
    with local.client(None) as http:
        for origin in ({}, {"Origin": "http://127.0.0.1:1"}, {"Origin": local.url, "Sec-Fetch-Site": "same-site"}):
            assert http.post(f"/jobs/{job['id']}/retry", headers={"Cookie": cookies, **origin}).status_code == 403
        assert http.get("/v1/jobs", headers={"Cookie": cookies}).status_code == 401
        reader = re.search(r"\S{30,}", local.cli("keys", "create", "page-reader", "--role", "read").stdout)[0]
        http.post("/sign-in", data={"key": reader}, headers={"Origin": local.url})
        assert "Retry" not in http.get(f"/jobs/{job['id']}").raise_for_status().text
        assert http.post(f"/jobs/{job['id']}/retry", headers={"Origin": local.url}).status_code == 403
    assert local.job(job)["attempt"] == 1


@pytest.mark.parametrize(("side", "operator"), [("Source", "LayerNormalization"), ("Result", "ReduceMean")])
def test_netron_opens_both_models_and_calls_nobody(page, local, side, operator):
    job = local.run(local.put(zoo_path("convnext_op18")), TO_13)
    page.goto(f"/jobs/{job['id']}")
    with page.expect_popup() as popup:
        page.get_by_role("link", name=f"{side} in Netron").click()
    expect(popup.value.locator("#canvas").get_by_text(operator).first).to_be_attached()


@pytest.fixture(scope="module")
def busy(local):
    """A batch with failures, a job on one of its results, and a trigger with deliveries."""
    folder = unique("")
    for name, content in {"vit.onnx": zoo_path("vit_op23"), "a.onnx": b"<html>", "b.onnx": b"<html>!"}.items():
        local.put(content, folder + name)
    request = {"source": f"{local.zoo}/{folder}", "destination": f"{local.out}/{folder}", "pipeline": {"steps": TO_13}}
    batch = local.http.post("/v1/batches", json=request).json()
    local.http.get(f"/v1/batches/{batch['id']}", params={"wait": 100})
    job = local.run(f"{local.out}/{folder}vit.onnx", [{"type": "fix_axes", "sizes": {"batch": 1}}])
    trigger = {"provider": "generic", "secret": "a-long-secret", "pipeline": {"steps": INFER}}
    local.http.put("/v1/triggers/from-ci", json=trigger)
    for body in ({"source": local.put(relu())}, {}):
        local.http.post("/v1/hooks/from-ci", json=body, headers={"Authorization": "Bearer a-long-secret"})
    return batch, job


def test_a_batch_groups_its_failures(page, busy):
    page.goto(f"/batches/{busy[0]['id']}")
    page.get_by_text("2 models:").click()
    page.locator("details").get_by_role("link", name="a.onnx").click()
    expect(page.get_by_role("alert")).to_contain_text("web page")


def test_lineage_is_drawn_and_triggers_show_their_deliveries(page, busy):
    page.goto(f"/jobs/{busy[1]['id']}")
    page.get_by_role("link", name="Lineage of the source").click()
    expect(page.locator(".drawing rect")).to_have_count(3)
    assert set(page.locator(".drawing .label").all_text_contents()) == {"convert_opset, simplify", "fix_axes"}
    page.get_by_role("link", name="Triggers").click()
    expect(page.locator("section", has_text="from-ci").locator("td .badge")).to_have_text(["ignored", "accepted"])


def test_every_page_fits_a_phone_in_light_and_dark(page, busy):
    batch, job = busy
    page.set_viewport_size({"width": 360, "height": 700})
    paths = ["/", "/new", "/batches", "/triggers", "/docs", f"/batches/{batch['id']}", f"/jobs/{job['id']}"]
    for path in [*paths, f"/models/{job['result']['digest']}"]:
        assert page.goto(path).ok
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, path
    expect(page.locator("body")).to_have_css("background-color", "rgb(245, 247, 248)")
    page.emulate_media(color_scheme="dark")
    expect(page.locator("body")).to_have_css("background-color", "rgb(17, 22, 26)")


def test_a_jobs_variants_and_parts_are_listed_and_can_be_downloaded(page, local):
    variants = {"named": [{"type": "set_metadata", "metadata": {MARKUP: "x"}}]}
    source = local.put(layered_model(2).SerializeToString())
    job = local.run(source, {"steps": [{"type": "split", "parts": 2}], "variants": variants})
    page.goto(f"/jobs/{job['id']}")
    results = page.get_by_role("region", name="Variants and parts")
    expect(results.get_by_role("rowheader")).to_have_text(["part1", "part2", "named"])
    expect(results).to_contain_text(f"set {MARKUP}")
    with page.expect_download() as download:
        results.get_by_role("link", name="model.part2.onnx").click()
    assert download.value.path().read_bytes() == local.get(job["result"]["results"][1]["uri"])
    results.get_by_role("link", name="named", exact=True).click()
    expect(page.get_by_role("link", name="model.named.onnx").first).to_be_visible()


def test_a_quantized_job_shows_its_budget_and_draws_each_layer(page, local):
    model = perceptron()
    model.graph.node[0].name = MARKUP
    steps = [{"type": "quantize", "mode": "weights", "to": "int4", "budget": {"relative_error": 0.1}}]
    job = local.run(local.put(model.SerializeToString()), steps)
    page.goto(f"/jobs/{job['id']}")
    expect(page.get_by_text(re.compile("relative_error of 'y' is .* the budget is 0.1"))).to_be_visible()
    layers, bars = job["result"]["report"]["steps"][0]["layers"], page.locator(".profile rect").all()
    assert [bar.get_attribute("class") == "before" for bar in bars] == [layer["is_kept_wide"] for layer in layers]
    by_height = sorted(range(3), key=lambda index: bars[index].bounding_box()["height"])
    assert by_height == sorted(range(3), key=lambda index: layers[index]["sensitivity"])
    expect(page.locator(".sensitivity th").filter(has_text=MARKUP)).to_be_visible()
