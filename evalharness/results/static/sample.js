const FOLDED_LINES = 24;
const FOLDED_CHARACTERS = 1200;
const LONG_PROGRAM = 8000; // characters

// One run's samples for a task, or those of the two runs that are compared, side by side.
function taskView({ board, table }, view) {
  const task = board.tasks.findIndex((id) => isNamed(id, view.task));
  const runs = (view.of ? [view.of] : [view.a, view.b]).map((name) => rowNamed(table.rows, name)?.run);
  const close = html("button", { class: "button", id: "close", onclick: closeTask }, "Close");
  if (task < 0 || runs.includes(undefined)) {
    return html("div", { class: "bar" }, html("h2", {}, "This site has no such task or run."), close);
  }
  const problem = async () => {
    const owner = [...runs, ...board.runs].find((run) => run.problemFiles.some(([, spans]) => spans.some(([a, b]) => a <= task && task <= b)));
    if (!owner) return html("p", { class: "note" }, "The problem is not stored with these results.");
    return part(runs.includes(owner) ? "Problem" : `Problem, as stored with ${owner.name}`, await loadForTask(owner.problemFiles, task));
  };
  const side = (run, number) =>
    html(
      "div",
      { class: "side" },
      html("h2", {}, runs.length > 1 && `${"AB"[number]}: `, run.name),
      loaded(async () => samplesView(await loadForTask(run.sampleFiles, task), table.suite)),
    );
  const choosers = [
    chooser("open-task", "Task", board.tasks.map((id) => [id, id]), board.tasks[task], (id) => amend({ task: id })),
    view.of && chooser("open-run", "Model", runOptions(table.rows), runs[0].name, (name) => amend({ of: name })),
  ];
  return [
    html("div", { class: "bar" }, html("h2", {}, board.tasks[task]), close),
    html(
      "div",
      { class: "samples" },
      html("div", { class: "choosers" }, choosers),
      html("div", { id: "problem" }, loaded(problem)),
      html("div", { class: runs.length > 1 && "pair" }, runs.map(side)),
    ),
  ];
}

function samplesView(samples, suite) {
  if (!samples) return html("p", {}, "This run has no sample for this task.");
  const failed = samples.map((sample) => ["base", suite].includes(sample.failedSuite));
  const shown = Math.max(0, failed.indexOf(true));
  return samples.map((sample, n) => sampleView(sample, n, failed[n], n === shown));
}

function sampleView(sample, number, failed, open) {
  const note = (text) => html("p", { class: "note" }, text);
  const ending = `${sample.timedOut ? "runs out of time in" : "fails"} the ${sample.failedSuite === "base" ? "base" : "extra"} tests`;
  const verdict = html("b", { class: failed ? "failed" : "passed" }, failed ? ending : "passes");
  return html(
    "details",
    { open },
    html("summary", {}, `Sample ${number} `, verdict, sample.isCutOff && [" ", html("span", { class: "mark" }, "cut off")]),
    sample.isNearTimeLimit && note("It used over half of a time limit, so a busier machine may judge it otherwise."),
    failed && [
      sample.kind ? part("Reason", [sample.kind, sample.message].filter(Boolean).join(": ")) : note(NO_REASONS),
      sample.call && part("Call", sample.call),
      "actual" in sample && part("Returned", sample.actual),
      "expected" in sample && part("Expected", sample.expected),
      "input" in sample && part("Failing input, as stored (tuples and sets appear as lists)", sample.input),
    ],
    sample.program.trim()
      ? part(sample.isDiff ? "Changes" : "Program", sample.program, programLines(sample, failed), sample.program.length < LONG_PROGRAM)
      : note(sample.isDiff ? "The answer changes no file." : "The program is empty."),
    sample.cost && [note(`It takes ${sample.cost[0]}.`), part("Reference", sample.cost[1])],
    sample.files?.map(([path, text]) => part(`File ${path}`, text)),
    sample.log && part("The end of its log", sample.log),
    sample.reasoning && part("Reasoning", sample.reasoning),
    "answer" in sample ? part("Raw answer", sample.answer) : note("No raw answer was stored."),
    sample.messages?.map(([role, text], n) => part(`Message ${n + 1}, from the ${role}`, text)),
  );
}

function programLines(sample, failed) {
  const kind = (text, n) => {
    if (sample.isDiff) return `change ${{ "+": "passed", "-": "failed" }[text[0]] ?? ""}`;
    return failed && n + 1 === sample.line ? "line blamed" : "line";
  };
  return sample.program.trimEnd().split(/\r\n|\r|\n/).map((text, n) => html("span", { class: kind(text, n) }, `${text}\n`));
}

function part(title, text, content = text.replace(/^\n+|\n+$/g, ""), startsOpen = false) {
  const isLong = text.length > FOLDED_CHARACTERS || text.trim().split("\n").length > FOLDED_LINES;
  const body = text.trim() ? html("pre", {}, content) : html("p", { class: "note" }, "It is empty.");
  if (!isLong || startsOpen) return html("div", { class: "part" }, html("h3", {}, title), body);

  const folded = html("pre", {}, text.slice(0, FOLDED_CHARACTERS).split("\n").slice(0, FOLDED_LINES).join("\n"), "…");
  const label = `Show all ${plural(text.length, "character")}`;
  const onclick = ({ target }) => {
    const opens = folded.isConnected;
    (opens ? folded : body).replaceWith(opens ? body : folded);
    target.textContent = opens ? "Show less" : label;
    target.setAttribute("aria-expanded", opens);
  };
  return html("div", { class: "part" }, html("h3", {}, title), folded, html("button", { class: "button", "aria-expanded": "false", onclick }, label));
}
