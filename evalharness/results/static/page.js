const DATA = JSON.parse(document.getElementById("data").textContent);
const TABLES = DATA.boards.flatMap((board) =>
  board.tables.map((table) => ({ board, table: { ...table, rows: table.rows.map((row) => ({ ...row, run: board.runs[row.run] })) } })),
);
const filter = document.getElementById("filter");
const dialog = document.querySelector("dialog");
const slots = Array.from({ length: 6 }, () => document.querySelector("main").appendChild(html("div")));

// Only what has changed is drawn again, so the rest keeps its scrolling, its open lists and the focus.
function redraw(node, inputs, draw) {
  const key = JSON.stringify(inputs);
  if (node.drawnFor === key) return;
  node.drawnFor = key;
  node.replaceChildren();
  fill(node, {}, [draw()]);
}

function render() {
  const view = currentView();
  const focused = document.activeElement?.id;
  const chosen = TABLES.find(({ table }) => isNamed(table.title, view.benchmark)) ?? (DATA.summary ? null : TABLES[0]);
  const title = chosen?.table.title;
  if (filter.value !== (view.filter ?? "")) filter.value = view.filter ?? "";

  redraw(document.getElementById("tabs"), [title], () => tabs(title));
  const parts = chosen ? boardParts(chosen, view) : summaryParts(view);
  slots.forEach((slot, number) => {
    const [inputs, draw] = parts[number] ?? [null, () => null];
    redraw(slot, [title, inputs], draw);
  });

  const isOpen = Boolean(chosen && view.task);
  redraw(dialog, isOpen && [title, view.task, view.of, view.a, view.b], () => isOpen && taskView(chosen, view));
  if (isOpen && !dialog.open) dialog.showModal();
  else if (!isOpen && dialog.open) dialog.close();
  else if (focused) document.getElementById(focused)?.focus({ preventScroll: true });
}

function tabs(chosen) {
  const tab = (benchmark, number) =>
    viewLink({ benchmark, kind: null }, { id: `tab-${number}`, "aria-current": benchmark === chosen && "page" }, benchmark ?? "Summary");
  return [...(DATA.summary ? [undefined] : []), ...TABLES.map(({ table }) => table.title)].map(tab);
}

function matches(name, view) {
  return name.toLowerCase().includes((view.filter ?? "").trim().toLowerCase());
}

function noMatch(view) {
  const isKnown = DATA.boards.some((board) => board.runs.some((run) => matches(run.name, view)));
  return [[["no match", isKnown], () => html("section", {}, isKnown ? "Not run on this benchmark." : "No model has such a name.")]];
}

// Each part is what it depends on, and how it is drawn.
function summaryParts(view) {
  const rows = DATA.summary.rows.filter((row) => matches(row.name, view));
  return rows.length ? [[[view.filter, view.sort], () => summaryTable(DATA.summary, rows, view.sort)]] : noMatch(view);
}

function boardParts(chosen, view) {
  const rows = chosen.table.rows.filter((row) => matches(row.run.name, view));
  const shown = { ...chosen, rows };
  if (!rows.length) return noMatch(view);
  return [
    [[view.filter, view.sort], () => ranking(shown, view.sort)],
    [[view.filter, innerWidth], () => checkpointPlot(rows)],
    [[view.a, view.b], () => comparison(shown, view)],
    [[view.filter], () => failureBars(rows, DATA.kinds)],
    [[view.filter, view.run, view.kind], () => failureList(shown, view)],
    [[view.filter], () => taskGrid(shown)],
  ];
}

// Lists load after the page is drawn, so the browser cannot find the place by itself.
async function arrive() {
  const { a, b, run, task } = currentView();
  render();
  await Promise.all(drawing);
  if (history.state?.scrolled !== undefined) scrollTo(0, history.state.scrolled);
  else if (!task) document.getElementById(a || b ? "comparison" : run && "failures")?.scrollIntoView();
}

addEventListener("popstate", arrive);
addEventListener("resize", render);
addEventListener("scrollend", () => remember({ scrolled: scrollY }));
filter.addEventListener("input", () => amend({ filter: filter.value }));
document.querySelector("footer").addEventListener("click", saveLinkedFile);
// Not the end of a drag that began inside, nor the second half of the double click that opened it.
let pressed;
dialog.addEventListener("pointerdown", (event) => (pressed = event.target));
dialog.addEventListener("click", (event) => event.target === dialog && pressed === dialog && event.detail < 2 && closeTask());
dialog.addEventListener("close", () => currentView().task && !dialog.open && closeTask()); // by Escape
arrive();
