// A browser shows a linked text file in place of the page if both are on disk, so these make files.
function save(name, text) {
  html("a", { href: URL.createObjectURL(new Blob([text], { type: "application/octet-stream" })), download: name }).click();
}

const oneLine = (value) => String(value ?? "").replace(/\s+/g, " ");

// Each takes the table's lines, of which the first holds the headings.
const TABLE_FORMATS = {
  CSV(lines) {
    // A spreadsheet takes such a text for a formula, unless an apostrophe comes first.
    const quoted = (value) => `"${String(value ?? "").replace(/^(?=\s*[=+\-@]|[\t\r\n])/, "'").replaceAll('"', '""')}"`;
    return ["csv", lines.map((line) => `${line.map(quoted).join(",")}\r\n`).join("")];
  },
  Markdown([head, ...rows]) {
    const escaped = (value) => oneLine(value).replace(/[\\`*_[\]<>|&!~#$@]|:(?=\S)|(?<=www)\./g, "\\$&");
    return ["md", [head, head.map(() => "---"), ...rows].map((line) => `| ${line.map(escaped).join(" | ")} |\n`).join("")];
  },
  LaTeX([head, ...rows]) {
    const spelled = (char) => (char >= " " && char <= "~" ? char : `(U+${char.codePointAt(0).toString(16).toUpperCase()})`);
    const escaped = (value) => [...oneLine(value)].map((char) => DATA.latex[char] ?? spelled(char)).join("");
    const line = (cells) => `${cells.map(escaped).join(" & ")} \\\\\n`;
    return ["tex", `\\begin{tabular}{${"l".repeat(head.length)}}\n${line(head)}\\hline\n${rows.map(line).join("")}\\end{tabular}\n`];
  },
};

// `rows` gives, for each row, pairs of a heading and a value.
function downloadButtons(name, rows) {
  const button = ([label, format]) => {
    const onclick = () => {
      const [ending, text] = format([rows()[0].map(([heading]) => heading), ...rows().map((row) => row.map(([, value]) => value))]);
      save(`${name}.${ending}`, text);
    };
    return [" ", html("button", { class: "button", onclick, "aria-label": `Download this table as ${label}` }, label)];
  };
  return html("p", { class: "note" }, "Download this table:", Object.entries(TABLE_FORMATS).map(button));
}

function saveLinkedFile(event) {
  const name = event.target.getAttribute("href");
  if (!DATA.files[name]) return;
  event.preventDefault();
  load(DATA.files[name]).then((text) => save(name, text), () => location.assign(name));
}
