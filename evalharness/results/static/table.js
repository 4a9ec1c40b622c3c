// A column has an id, a title, a kind (its class), and functions of a row: its key to sort by, its
// cell, and its fields in the download. `sort` is a column's id, after a minus if it descends.
function sortableTable(columns, rows, sort, fileName) {
  const sorter = columns.find((column) => column.key && [column.id, `-${column.id}`].includes(sort));
  const descends = sorter && sort !== sorter.id;
  const order = (a, b) => {
    if (a === undefined || b === undefined) return (a === undefined) - (b === undefined); // blanks go last
    return (descends ? -1 : 1) * (typeof a === "string" ? a.localeCompare(b, "en", { numeric: true }) : a - b);
  };
  const sorted = sorter ? [...rows].sort((a, b) => order(sorter.key(a), sorter.key(b))) : rows;

  const head = (column, number) => {
    const next = (column === sorter ? !descends : column.bestIsHighest) ? `-${column.id}` : column.id;
    return html(
      "th",
      { class: column.kind, scope: "col", "aria-sort": column === sorter && (descends ? "descending" : "ascending") },
      column.key && html("button", { id: `sort-${number}`, onclick: () => amend({ sort: next }) }, column.title),
    );
  };
  const line = (row) => html("tr", {}, columns.map((c) => html("td", { class: c.kind, "data-title": c.title }, c.cell(row))));
  const fields = (row) => columns.flatMap((column) => column.fields?.(row) ?? []);
  return [
    html("div", { class: "scroller" }, html("table", {}, html("thead", {}, html("tr", {}, columns.map(head))), html("tbody", {}, sorted.map(line)))),
    downloadButtons(fileName, () => sorted.map(fields)),
  ];
}

function scoreColumn(title, scoreOf) {
  const cell = (score) => score && [html("b", {}, score[0]), " ", html("span", { class: "interval" }, `${score[1]}–${score[2]}`)];
  return {
    id: title,
    title,
    kind: "number score",
    bestIsHighest: true,
    key: (row) => scoreOf(row) && Number(scoreOf(row)[0]),
    cell: (row) => cell(scoreOf(row)),
    fields: (row) => ["", " low", " high"].map((ending, part) => [title + ending, scoreOf(row)?.[part]]),
  };
}
