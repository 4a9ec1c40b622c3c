const loads = new Map();
const drawing = new Set();

function receiveData(value) {
  document.currentScript.value = value;
}

function load(file) {
  if (!loads.has(file)) {
    const start = (resolve, reject) => {
      const settle = ({ target }) => {
        target.remove();
        if ("value" in target) return resolve(target.value);
        loads.delete(file); // so that it can be tried again
        reject(new Error(`Cannot load data/${file}, which belongs beside this page.`));
      };
      document.head.append(html("script", { src: `data/${file}`, onload: settle, onerror: settle }));
    };
    loads.set(file, new Promise(start));
  }
  return loads.get(file);
}

// `files` holds each file's name, and the first and last number of each stretch of its tasks.
async function loadForTask(files, task) {
  for (const [file, spans] of files) {
    let before = 0;
    for (const [first, last] of spans) {
      if (first <= task && task <= last) return (await load(file))[before + task - first];
      before += last - first + 1;
    }
  }
  return null;
}

async function loadOutcomes(run, suite) {
  const outcome = ([passed, samples, kinds, reason]) => ({ passed, samples, kinds, reason, rate: passed / samples });
  return new Map((await load(run.outcomesFile)).map(([task, suites]) => [task, outcome(suites[suite])]));
}

// An element that shows what `draw` gives once it has loaded, or else offers to try again.
function loaded(draw) {
  const box = html("div");
  const attempt = async () => {
    box.replaceChildren(html("p", { class: "note" }, "Loading…"));
    const content = await draw().catch((error) =>
      html("p", { role: "alert" }, error.message, " ", html("button", { class: "button", onclick: attempt }, "Try again")),
    );
    box.replaceChildren();
    fill(box, {}, [content]);
  };
  const first = attempt().then(() => drawing.delete(first));
  drawing.add(first);
  return box;
}
