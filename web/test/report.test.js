// Opens reports that the real binary wrote in headless Chromium, and uses them as a person would.

import assert from "node:assert/strict";
import { execFileSync, spawnSync } from "node:child_process";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, afterEach, test } from "node:test";
import { fileURLToPath, pathToFileURL } from "node:url";
import { chromium } from "playwright-core";

const STREAMS = fileURLToPath(new URL("../../tests/saved/traces/streams.trace", import.meta.url));
const HOSTILE = '</script><b>&"=1+1';
const binary = process.env.TICKMESH ?? fileURLToPath(new URL("../../target/debug/tickmesh", import.meta.url));
const folder = mkdtempSync(join(tmpdir(), "tickmesh-report-"));
const browser = await chromium.launch({
  executablePath: process.env.CHROMIUM ?? execFileSync("which", ["chromium"], { encoding: "utf8" }).trim(),
  args: ["--disable-gpu", "--disable-quic"],
});
const problems = [];

after(async () => {
  await browser.close();
  rmSync(folder, { recursive: true });
});
afterEach(() => assert.deepEqual(problems.splice(0), []));

/** On `ideal`: `first` from 0 to 10 us, then `second` until 40 us, with `aside` beside them. */
function small(changes = {}) {
  const kernels = {
    first: { on: "aic", time: "10us" },
    [HOSTILE]: { on: "aic", time: "30us" },
    aside: { on: "aiv", time: "20us" },
  };
  const program = [{ submit: "first", id: "a" }, { submit: HOSTILE, after: ["a"] }, { submit: "aside" }];
  writeFileSync(
    join(folder, "s.json"),
    JSON.stringify({ version: 1, model: "ideal", kernels, program, ...changes }),
  );
  return "s.json";
}

async function open(workload, { command = "run", flags = [], status = 0 } = {}) {
  const run = spawnSync(binary, [command, workload, ...flags, "-o", "report.html"], {
    cwd: folder,
    encoding: "utf8",
  });
  assert.equal(run.status, status, run.stdout + run.stderr);
  const page = await browser.newPage({ viewport: { width: 1400, height: 1000 } });
  page.on("pageerror", (error) => problems.push(error.message));
  page.on("console", (message) => message.type() === "error" && problems.push(message.text()));
  page.on("request", (request) => request.url().endsWith("report.html") || problems.push(request.url()));
  await page.goto(pathToFileURL(join(folder, "report.html")).href);
  return page;
}

/** The text of an element, once the next frame has been drawn. */
async function text(page, selector) {
  await page.evaluate(
    () => new Promise((drawn) => requestAnimationFrame(() => requestAnimationFrame(drawn))),
  );
  return page.locator(selector).innerText();
}

/** The point on a lane at a fraction of the visible time. */
async function point(page, lane, fraction) {
  const name = await page.locator("#names").getByText(lane, { exact: true }).boundingBox();
  const canvas = await page.locator("#lanes").boundingBox();
  return [canvas.x + fraction * canvas.width, name.y + name.height / 2];
}

/** How many pixels of the lanes have a colour. */
async function pixels(page, rgb) {
  await text(page, "#range");
  return page.locator("#lanes").evaluate((canvas, rgb) => {
    const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
    return data.filter((_, at) => at % 4 === 0 && rgb.every((value, part) => data[at + part] === value))
      .length;
  }, rgb);
}

test("it has the summary and the explanation, and names stay text", async () => {
  const page = await open(small());
  assert.match(await text(page, "#runs"), /makespan\s+40\.00 us[^]*kernels 100\.0%/);
  assert.ok((await text(page, "#sections")).includes(`${HOSTILE}\t30.00 us 75.0%`));
  assert.ok((await text(page, "#legend")).includes(HOSTILE));
  assert.equal(await page.locator("b:not(.facts b)").count(), 0);
});

test("a click shows a task, and its dependencies can be followed", async () => {
  const page = await open(small());
  await page.mouse.click(...(await point(page, "AIC 0", 0.1)));
  assert.match(
    await text(page, "#details"),
    /^first t0[^]*on the critical path[^]*Producers: 0\s+Consumers: 1/,
  );
  await page.locator("#details button").click();
  assert.equal(await text(page, "#details h2"), `${HOSTILE} t1`);
  assert.match(await text(page, "#details"), /started\s+10\.00 us[^]*ended\s+40\.00 us\s+\+30\.0 us/);
  await page.mouse.click(...(await point(page, "AIV 24", 0.4)));
  assert.doesNotMatch(await text(page, "#details"), /critical/);
  await page.mouse.click(...(await point(page, "AIV 24", 0.6)));
  assert.match(await text(page, "#details"), /Click a bar/);
});

test("it zooms about the pointer, pans and fits", async () => {
  const page = await open(small());
  await page.getByLabel("Zoom in").click();
  assert.equal(await text(page, "#range"), "10.00 us to 30.00 us");
  await page.keyboard.press("d");
  assert.equal(await text(page, "#range"), "12.50 us to 32.50 us");
  await page.mouse.move(...(await point(page, "AIC 0", 0.1)));
  await page.mouse.down();
  await page.mouse.move(...(await point(page, "AIC 0", 0.9)), { steps: 3 });
  await page.mouse.up();
  assert.equal(await text(page, "#range"), "0 to 20.00 us");
  await page.getByText("Fit").click();
  assert.equal(await text(page, "#range"), "0 to 40.00 us");
  await page.mouse.move(...(await point(page, "AIC 0", 0)));
  await page.keyboard.down("Control");
  await page.mouse.wheel(0, -100);
  await page.getByText(/^0 to 26\.8\d us$/).waitFor();
});

test("search dims the other tasks, and the critical path is outlined", async () => {
  const page = await open(small());
  const [longest, ink] = [
    [0x3f, 0x7f, 0xd0],
    [0x1f, 0x27, 0x33],
  ];
  const outlined = await pixels(page, ink);
  await page.getByLabel("Outline the critical path").uncheck();
  assert.ok(outlined - (await pixels(page, ink)) > 1000);
  assert.ok((await pixels(page, longest)) > 5000);
  await page.getByLabel("Search").fill("ASIDE");
  assert.deepEqual([await text(page, "#matches"), await pixels(page, longest)], ["1 found", 0]);
  await page.keyboard.press("Enter");
  assert.equal(await text(page, "#details h2"), "aside t2");
});

test("lanes fold by cluster and by rank, and a folded line can still be clicked", async () => {
  const page = await open(small({ ranks: 2 }));
  const cores = () => page.locator("#names .core").count();
  assert.equal(await cores(), 4);
  await page.getByRole("button", { name: "cluster 0" }).first().click();
  assert.equal(await cores(), 2);
  await page.getByRole("button", { name: "rank 1" }).click();
  assert.equal(await cores(), 0);
  await page.mouse.click(...(await point(page, "rank 1", 0.9)));
  assert.match(await text(page, "#details"), /t1\s+rank 1/);
  await page.getByText("Open all").click();
  assert.equal(await cores(), 4);
});

test("a failed run opens on its diagnosis, and an empty one opens", async () => {
  const failed = await open(small({ program: [{ for: "i", to: 9, do: [{ submit: "first" }] }] }), {
    flags: ["--set", "rings.task_window=4"],
    status: 1,
  });
  assert.match(await text(failed, "#summary"), /scope_deadlock/);
  assert.match(await text(await open(small({ program: [] })), "#runs"), /tasks\s+0/);
});

test("a comparison opens on its verdict, above both runs", async () => {
  const page = await open(small(), { command: "compare", flags: ["-b", "cores.start=10us"] });
  assert.match(await text(page, "#summary"), /slower, robust\s+scheduler delay \+(19|2[01])\.\d\d us/);
  assert.match(await text(page, "#runs"), /^before[^]*after \(cores.start=10us\)/);
});

test("one of 100,000 tasks can be found and reached", async () => {
  const page = await open("layered-dag", { flags: ["--model", "ideal", "-p", "tasks=100000"] });
  await page.getByLabel("Search").fill("work");
  assert.equal(await text(page, "#matches"), "100,000 found");
  await page.keyboard.press("Shift+Enter");
  assert.match(await text(page, "#details"), /^work r1t99999[^]*Producers: 3/);
  assert.match(await text(page, "#range"), /^2\d\.\d+ ms to 2\d\.\d+ ms$/);
});

test("a task on a stream shows its lane and its launch", async () => {
  const page = await open(STREAMS, { command: "show", flags: ["--ranks", "1"] });
  await page.mouse.click(...(await point(page, "stream 7", 25 / 41)));
  const details = await text(page, "#details");
  assert.match(details, /gemm t9\s+rank 1 · stream 7 · 11[.0]* .s · on the critical path/);
  assert.match(details, /Producers: 1\s+launch t8/i);
});
