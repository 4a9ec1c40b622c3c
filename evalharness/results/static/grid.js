const CELL_SIZE = 26;
const SHADES = ["no sample passes", "a few do", "about half", "most", "all pass"];

function taskGrid({ board, rows }) {
  const ease = board.tasks.map((_, task) => {
    const shades = rows.map((row) => row.cells[task]).filter((shade) => shade !== "-");
    return shades.reduce((sum, shade) => sum + Number(shade), 0) / shades.length;
  });
  const order = [...board.tasks.keys()].filter((task) => ease[task] >= 0).sort((a, b) => ease[a] - ease[b]);
  const prefix = board.tasks[0].match(/^.*\//)?.[0] ?? "";
  const shared = board.tasks.every((task) => task.startsWith(prefix)) ? prefix.length : 0;
  const heads = order.map((task) => html("span", {}, board.tasks[task].slice(shared)));

  const line = (row) => {
    // One path for each shade, since an element for each cell would make the page slow.
    const paths = SHADES.map((_, shade) => {
      const cells = order.map((task, place) => (row.cells[task] === String(shade) ? `M${place}.04 .04h.92v.92h-.92z` : ""));
      return svg("path", { d: cells.join(""), fill: `var(--shade-${shade})` });
    });
    let place = 0;
    const cursor = svg("rect", { class: "cursor", width: 1, height: 1 });
    const open = () => go({ task: board.tasks[order[place]], of: row.run.name });
    const moveTo = (next) => {
      place = Math.max(0, Math.min(order.length - 1, next));
      cursor.setAttribute("x", place);
      strip.setAttribute("aria-label", `${row.run.name} on ${board.tasks[order[place]]}`);
    };
    const onclick = (event) => {
      moveTo(Math.floor((event.clientX - strip.getBoundingClientRect().left) / CELL_SIZE));
      open();
    };
    const onkeydown = (event) => {
      const step = { ArrowLeft: -1, ArrowRight: 1, Home: -Infinity, End: Infinity, Enter: 0 }[event.key];
      if (step === undefined) return;
      event.preventDefault();
      if (!step) return open();
      moveTo(place + step);
      cursor.scrollIntoView({ block: "nearest", inline: "center" });
    };
    const size = { viewBox: `0 0 ${order.length} 1`, width: order.length * CELL_SIZE, height: CELL_SIZE };
    const strip = svg("svg", { ...size, tabindex: 0, role: "button", onclick, onkeydown }, paths, cursor);
    moveTo(0);
    return [failuresLink(row.run), strip];
  };
  const used = SHADES.map((label, shade) => [label, `var(--shade-${shade})`]).filter((_, shade) =>
    rows.some((row) => row.cells.includes(shade)),
  );
  const solved = ease.filter((mean) => mean === SHADES.length - 1).length;
  const grid = html("div", { class: "grid" }, html("span", { class: "label" }), html("div", { class: "heads" }, heads), rows.map(line));
  return section(
    "tasks",
    "Task by task",
    `The hardest tasks come first, and the ${solved} of ${order.length} that no run here fails come last. Scroll sideways for more, and choose a cell to open it, or use the arrow keys and Enter.`,
    html("div", { class: "scroller", style: `--cell:${CELL_SIZE}px`, tabindex: 0, role: "group", "aria-label": "Tasks by models" }, grid),
    legend(used),
  );
}
