const { releases, bugs, changes, changeByStates } = JSON.parse(document.getElementById("catalogue-data").text);
const main = document.querySelector("main");
const searchBox = document.querySelector("[type=search]");

// Each result's mark, its words, and the state that `upgrade` gives it.
const RESULTS = {
  shows: ["●", "the bug shows", "affected"],
  absent: ["○", "right behaviour", "safe"],
  refused: ["⊘", "now raises an error", "safe"],
  predates: ["–", "the feature came later", "safe"],
  untestable: ["?", "unmeasured, since the run could not be judged", "unmeasured"],
  unmeasured: ["·", "unmeasured", "unmeasured"],
};
const CHANGE_NAMES = {
  introduced: "Bugs gained",
  fixed: "Bugs lost",
  unmeasured: "Unmeasured",
  remaining: "In both",
};

// Children may be nested in lists, and false ones are left out. Strings become text, never markup.
function make(tag, attributes, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element[name] = value;
    else if (value !== false) element.setAttribute(name, value);
  }
  element.append(...children.flat(Infinity).filter(Boolean));
  return element;
}

const paragraph = (...children) => make("p", {}, children);
const heading = (text) => make("h1", { tabindex: -1 }, text);
const block = (text) => make("pre", {}, make("code", {}, text));
const link = (href, ...children) => make("a", { href }, children);
const outsideLink = (url) => (/^https?:\/\//.test(url) ? link(url, url) : url);
const count = (number, word) => `${number} ${word}${number === 1 ? "" : "s"}`;
const withCode = (text) => text.split(/`([^`]+)`/).map((part, n) => (n % 2 ? make("code", {}, part) : part));

// The address holds the whole view: #name?key=value
function address(name, settings) {
  const query = String(new URLSearchParams(Object.entries(settings).filter(([, value]) => value)));
  return query ? `#${name}?${query}` : `#${name}`;
}

function currentView() {
  const [, name, query] = location.hash.match(/^#?([^?]*)\??(.*)/);
  return [name || "compare", Object.fromEntries(new URLSearchParams(query))];
}

function chooser(label, chosen, options, addressFor) {
  const onchange = (event) => (location.hash = addressFor(event.target.value));
  const choices = options.map((each) => make("option", { value: each, selected: each === chosen }, each || "any"));
  return make("label", {}, label, make("select", { onchange, "aria-label": label, "data-place": label }, choices));
}

// A link may name a release that was never measured. It is then shown as such, not swapped for another.
const including = (options, chosen) => (chosen && !options.includes(chosen) ? [chosen, ...options] : options);
const packageOf = (settings) => (Object.hasOwn(releases, settings.package) ? settings.package : Object.keys(releases)[0]);
const rowsOf = (bug, name) => bug.rows.filter((row) => row.package === name);
const bugsOf = (name) => bugs.filter((bug) => rowsOf(bug, name).length);
const runsOf = (row, release) => (Object.hasOwn(row.runs, release) ? row.runs[release] : []);
const wordsOf = (row, release) => RESULTS[resultOf(row, release)][1];
const stateOf = (row, release) => RESULTS[resultOf(row, release)][2];
const rangesOf = (bug) => [...new Set(bug.cases.map((each) => each.affects))];
const caseLabel = (bug, row) => (bug.rows.some((other) => other.case !== row.case) ? `case ${row.case}` : "");

function resultOf(row, release) {
  return runsOf(row, release)[0]?.result ?? (row.withoutFeature.includes(release) ? "predates" : "unmeasured");
}

function tags(bug) {
  const words = [...bug.kinds, bug.pitfall && "pitfall", bug.fake_gpus && "fake GPUs"];
  return words.filter(Boolean).map((word) => [" ", make("span", { class: "tag" }, word)]);
}

function evidenceAddress(bug, row, release) {
  return address(bug.id, { case: row.case, package: row.package, release });
}

function mark(bug, row, release, text = "") {
  const result = resultOf(row, release);
  const [sign, words] = RESULTS[result];
  const name = `${row.package} ${release}: ${words}`;
  const href = evidenceAddress(bug, row, release);
  return make("a", { class: `mark ${result}`, title: name, "aria-label": name, tabindex: -1, href }, `${sign} ${text}`.trim());
}

// All the marks of a group are one Tab stop, and the arrow keys move among them.
function withArrowKeys(group, perLine) {
  const marks = [...group.querySelectorAll(".mark")];
  let stop = group.querySelector("[aria-current]") ?? marks[0];
  stop?.setAttribute("tabindex", 0);
  group.addEventListener("focusin", ({ target }) => {
    if (!marks.includes(target)) return;
    stop.tabIndex = -1;
    stop = target;
    stop.tabIndex = 0;
  });
  group.onkeydown = (event) => {
    const at = marks.indexOf(event.target);
    const start = at - (at % perLine);
    const moves = { ArrowLeft: at - 1, ArrowRight: at + 1, ArrowUp: at - perLine, ArrowDown: at + perLine };
    const next = marks[{ ...moves, Home: start, End: start + perLine - 1 }[event.key]];
    if (at < 0 || !next || event.altKey || event.metaKey) return;
    event.preventDefault();
    next.focus();
  };
  return group;
}

function legend() {
  const entry = ([result, [sign, words]]) => make("span", {}, make("b", { class: result }, sign), ` ${words}`);
  return make("p", { class: "legend" }, Object.entries(RESULTS).map(entry));
}

function item(bug, ...lines) {
  return make("li", { "data-bug": bug.id }, link(`#${bug.id}`, bug.title), tags(bug), lines);
}

function section(name, title, items, note) {
  const top = make("h2", { tabindex: -1 }, `${title} (${items.length})`);
  const body = items.length ? [note && make("p", { class: "faint" }, note), make("ul", { class: "bugs" }, items)] : paragraph("None.");
  return make("section", { "data-group": name }, top, body);
}

function jumpTo(name, text) {
  const onclick = () => {
    const target = main.querySelector(`[data-group=${name}]`);
    target.scrollIntoView();
    target.firstChild.focus({ preventScroll: true });
  };
  return make("button", { class: name, onclick }, text);
}

function changeIn(row, from, to) {
  const states = `${stateOf(row, from)} ${stateOf(row, to)}`;
  return states in changeByStates ? changeByStates[states] : "unmeasured";
}

function changedItem(bug, name, change, from, to) {
  const side = (row, release) => link(evidenceAddress(bug, row, release), `${release}: ${wordsOf(row, release)}`);
  const lines = rowsOf(bug, name)
    .filter((row) => changeIn(row, from, to))
    .map((row) => paragraph(caseLabel(bug, row) && `${caseLabel(bug, row)}, `, side(row, from), " → ", side(row, to)));
  const conditions = rangesOf(bug).filter((range) => range.includes(" with "));
  const condition = conditions.length > 0 && paragraph(`Only for ${conditions.join("; ")}.`);
  return item(bug, lines, condition, change === "introduced" && workaround(bug));
}

function workaround(bug) {
  return paragraph("Workaround: ", withCode(bug.workaround ?? "none is known."));
}

function compareView(settings) {
  const name = packageOf(settings);
  const all = releases[name] ?? [];
  const minorOf = (release) => release.split(".", 2).join(".");
  const { to = all[0], from = all.find((each) => minorOf(each) !== minorOf(all[0])) ?? all.at(-1) } = settings;
  const changeOf = (bug) => changes.find((change) => rowsOf(bug, name).some((row) => changeIn(row, from, to) === change));
  const groups = Object.entries(CHANGE_NAMES).map(([change, title]) => {
    const having = bugsOf(name).filter((bug) => changeOf(bug) === change);
    return [change, title, having.map((bug) => changedItem(bug, name, change, from, to))];
  });
  const notes = { unmeasured: "One of the two releases was not run, so each of these may be gained, lost or neither." };
  const addressWith = (changed) => address("compare", { package: name, from, to, ...changed });
  return [
    heading("What does an upgrade change?"),
    make("div", { class: "controls" },
      chooser("Package", name, Object.keys(releases), (value) => address("compare", { package: value })),
      chooser("From", from, including(all, from), (value) => addressWith({ from: value })),
      chooser("To", to, including(all, to), (value) => addressWith({ to: value }))),
    make("p", { class: "counts" }, groups.map(([change, title, items]) => jumpTo(change, `${title}: ${items.length}`))),
    paragraph(`That is of ${count(bugsOf(name).length, "known bug")} of ${name}, so it does not prove an upgrade safe. To try your own job:`),
    all.includes(from) && all.includes(to) && block(`ddp-repro upgrade train.py --from ${name}==${from} --to ${name}==${to}`),
    groups.map(([change, title, items]) => section(change, title, items, notes[change])),
  ];
}

function searchedText(bug) {
  const cases = bug.cases.flatMap((each) => [each.name, each.affects, each.symptom, each.launch]);
  const runs = bug.rows.flatMap((row) => Object.values(row.runs).flat());
  const errors = new Set(runs.filter((run) => run.result === "shows").map((run) => run.evidence));
  return [bug.id, bug.title, bug.about, bug.workaround, bug.url, bug.fix, ...bug.kinds, ...cases, ...errors].join(" ");
}

// A pasted error has words that only its own job printed, so it is tried against the bug's pattern too.
function hasMessage(bug, query) {
  const message = query.replace(/^.*?\w*(Error|Exception): /, "");
  try {
    return bug.cases.some(({ pattern }) => pattern && new RegExp(pattern).test(message));
  } catch {
    return false; // Python's patterns have syntax that JavaScript lacks
  }
}

function search(query, among) {
  const words = query.toLowerCase().split(/\s+/).map((word) => word.replace(/^#/, ""));
  const hasAll = (text) => words.every((word) => text.toLowerCase().includes(word));
  const direct = among.filter((bug) => hasAll((bug.searched ??= searchedText(bug))) || hasMessage(bug, query));
  direct.sort((one, other) => hasAll(other.title) - hasAll(one.title));
  return [direct, among.filter((bug) => !direct.includes(bug) && hasAll(bug.searched + bug.source))];
}

function onRelease(found, name, release) {
  const states = ["affected", "unmeasured", "safe"];
  const worst = (bug) => states.find((state) => rowsOf(bug, name).some((row) => stateOf(row, release) === state));
  const [affected, unmeasured, safe] = states.map((state) => found.filter((bug) => worst(bug) === state).map(listedItem));
  return [
    make("p", { role: "status" }, `On ${name} ${release}, of ${count(found.length, "bug")}: `,
      `${affected.length} shown, ${safe.length} absent and `, make("b", { class: "unmeasured" }, `${unmeasured.length} unmeasured`), "."),
    section("affected", "The bug shows", affected),
    section("unmeasured", "Unmeasured", unmeasured, "These were not run on this release, so it may have any of them."),
    section("safe", "Absent", safe),
  ];
}

function listedItem(bug) {
  return item(bug, paragraph(bug.cases[0].symptom), make("p", { class: "faint" }, `Affects ${rangesOf(bug).join("; ")}`));
}

function bugsView(settings) {
  const { q = "", kind = "", release = "" } = settings;
  const name = settings.package || release ? packageOf(settings) : "";
  const ofKind = (bug) => !kind || bug.kinds.includes(kind) || (kind === "pitfall" && bug.pitfall);
  const [direct, inScript] = search(q, (name ? bugsOf(name) : bugs).filter(ofKind));
  const addressWith = (changed) => address("bugs", { ...settings, ...changed });
  const everyRelease = Object.entries(releases).flatMap(([each, all]) => (name && each !== name ? [] : all.map((one) => `${each} ${one}`)));
  const chosen = release && `${name} ${release}`;
  const addressOfRelease = (value) => addressWith({ package: value.split(" ")[0] || name, release: value.split(" ")[1] });
  const found = [...direct, ...inScript];
  return [
    heading("Is my problem known?"),
    make("div", { class: "controls" },
      chooser("Kind", kind, ["", "silent", "hang", "crash", "pitfall"], (value) => addressWith({ kind: value })),
      chooser("Package", name, ["", ...Object.keys(releases)], (value) => addressWith({ package: value, release: "" })),
      chooser("Release", chosen, including(["", ...everyRelease], chosen), addressOfRelease)),
    release ? onRelease(found, name, release) : [
      make("p", { role: "status" }, `${found.length} of ${count(bugs.length, "bug")}.`),
      direct.length > 0 && section("found", q ? "Found" : "Bugs", direct.map(listedItem)),
      inScript.length > 0 && section("script", "Found only in the script", inScript.map(listedItem)),
    ],
    found.length === 0 && [paragraph("Try fewer words, or give the whole log to the tool:"), block("ddp-repro explain job.log")],
  ];
}

function gridView(settings) {
  const name = packageOf(settings);
  const all = releases[name] ?? [];
  const top = make("tr", {}, make("th", { scope: "col" }, `${name}, newest first`), all.map((each) => make("th", { scope: "col" }, make("span", {}, each))));
  const lines = bugsOf(name).flatMap((bug) => rowsOf(bug, name).map((row) =>
    make("tr", { "data-bug": bug.id },
      make("th", { scope: "row" }, make("a", { href: `#${bug.id}`, tabindex: -1 }, bug.title), " ", make("small", {}, caseLabel(bug, row)), tags(bug)),
      all.map((release) => make("td", {}, mark(bug, row, release))))));
  const table = make("table", {}, make("thead", {}, top), make("tbody", {}, lines));
  return [
    heading("Bugs by release"),
    make("div", { class: "controls" }, chooser("Package", name, Object.keys(releases), (value) => address("grid", { package: value }))),
    paragraph("A mark opens its evidence, and the arrow keys move among the marks. A release that is not listed is unmeasured."),
    legend(),
    withArrowKeys(make("div", { class: "grid" }, table), all.length),
  ];
}

function evidence(bug, row, release) {
  const runs = runsOf(row, release).map((run) => [
    block(run.evidence),
    run.evidenceFrom && paragraph(`That is the text of ${run.evidenceFrom}. This release's differed at most in numbers, and was not kept.`),
    paragraph("To repeat this run:"),
    block(run.command),
  ]);
  const result = resultOf(row, release);
  return make("div", { class: "evidence" },
    make("h3", {}, `${row.package} ${release}: ${wordsOf(row, release)}`),
    result === "refused" && paragraph("The script takes that refusal as the right behaviour."),
    result === "unmeasured" && paragraph("This release was not run, so it may have the bug.", bug.needs && ` The script needs ${bug.needs}.`),
    runs);
}

function strip(bug, row, chosen) {
  const marks = (releases[row.package] ?? []).map((release) => {
    const element = mark(bug, row, release, release);
    element.dataset.place = element.hash;
    if (release === chosen) element.setAttribute("aria-current", "true");
    return element;
  });
  return [
    make("h3", {}, [row.package, caseLabel(bug, row)].filter(Boolean).join(", ")),
    withArrowKeys(make("div", { class: "strip" }, marks), marks.length),
    chosen && evidence(bug, row, chosen),
  ];
}

function bugView(bug, settings) {
  const part = (title, ...children) => make("section", {}, make("h2", {}, title), children);
  const chosenIn = (row) => row.case === settings.case && row.package === settings.package && settings.release;
  const download = { download: `${bug.id}.py`, href: `data:text/x-python;charset=utf-8,${encodeURIComponent(bug.source)}` };
  return [
    heading(bug.title),
    paragraph(make("code", {}, bug.id), tags(bug)),
    bug.about.split("\n\n").map((text) => paragraph(withCode(text))),
    workaround(bug),
    bug.url && paragraph(bug.reported ? "Report: " : "Found in the code, with no report of its own. See ", outsideLink(bug.url)),
    bug.fix && paragraph("Fix: ", outsideLink(bug.fix)),
    bug.fake_gpus && paragraph("Measured on fake GPUs."),
    bug.stand_in && paragraph(`Stand-in: ${bug.stand_in}`),
    part("What you see", bug.cases.map((each) => [
      make("h3", {}, caseLabel(bug, { case: each.name }) && `Case ${each.name}: `, each.affects),
      paragraph(each.symptom),
      each.nowRaises && paragraph("The fix is a refusal: the job now raises an error."),
    ])),
    part("Releases", legend(), bug.rows.map((row) => strip(bug, row, chosenIn(row)))),
    part("Script", paragraph(make("a", download, `Download ${bug.id}.py`)),
      make("pre", { class: "script", tabindex: 0 }, make("code", {}, bug.source))),
  ];
}

function contentOf(name, settings) {
  const aboutView = () => document.getElementById("about-text").content.cloneNode(true);
  const views = { compare: compareView, bugs: bugsView, grid: gridView, about: aboutView };
  if (Object.hasOwn(views, name)) return views[name](settings);
  const bug = bugs.find((each) => each.id === name);
  return bug ? bugView(bug, settings) : [heading("No such bug"), paragraph(link("#bugs", "See all bugs"))];
}

let shownName;

function show() {
  const [name, settings] = currentView();
  const place = document.activeElement.dataset.place;
  const isTyping = document.activeElement === searchBox;
  main.replaceChildren(make("div", {}, contentOf(name, settings)));
  document.title = `${main.querySelector("h1").textContent} · ddp-repro`;
  searchBox.value = settings.q ?? "";
  for (const each of document.querySelectorAll("nav a")) each.ariaCurrent = each.hash === `#${name}` ? "page" : null;
  if (name === shownName) {
    [...main.querySelectorAll("[data-place]")].find((each) => each.dataset.place === place)?.focus({ preventScroll: true });
  } else if (shownName && !isTyping) {
    (main.querySelector(".strip [aria-current]") ?? main.querySelector("h1")).focus({ preventScroll: true });
  }
  const scrolled = history.state?.scrolled;
  if (scrolled || name !== shownName) scrollTo(0, scrolled?.page ?? 0);
  if (scrolled) main.querySelector(".grid")?.scrollTo(...scrolled.grid);
  else main.querySelector(".evidence")?.scrollIntoView({ block: "nearest" });
  shownName = name;
}

// So that Back returns to the same spot of a long list.
function rememberScrolling() {
  const grid = main.querySelector(".grid");
  history.replaceState({ scrolled: { page: scrollY, grid: [grid?.scrollLeft ?? 0, grid?.scrollTop ?? 0] } }, "");
}

searchBox.oninput = () => {
  const [name, settings] = currentView();
  const isRefining = name === "bugs" && settings.q;
  const next = address("bugs", { ...(name === "bugs" ? settings : {}), q: searchBox.value });
  history[isRefining ? "replaceState" : "pushState"](null, "", next);
  show();
};
searchBox.form.onsubmit = (event) => event.preventDefault();
history.scrollRestoration = "manual";
addEventListener("click", rememberScrolling);
addEventListener("hashchange", show);
show();
