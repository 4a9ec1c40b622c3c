// Every text reaches the page through these, as a text node or an attribute, never as markup.

const TYPING_PAUSE = 700; // milliseconds

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (value !== null && value !== false) node.setAttribute(name, value);
  }
  node.append(...children.flat(Infinity).filter((child) => child || child === 0));
  return node;
}

function html(tag, attributes = {}, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

function svg(tag, attributes = {}, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

function section(id, title, note, ...children) {
  return html("section", { id }, html("h2", {}, title), html("p", { class: "note" }, note), children);
}

function legend(items) {
  const key = ([label, colour]) => html("span", {}, html("i", { style: `background:${colour}` }), label);
  return html("div", { class: "legend" }, items.map(key));
}

// `options` holds pairs of a value and its text. The id lets the focus come back after a redraw.
function chooser(id, label, options, chosen, choose) {
  const option = ([value, text]) => html("option", { selected: value === chosen }, text);
  // Choosing draws the element anew, so while a name is being typed the choice waits for its end.
  let isTyping, timer;
  const onchange = ({ target }) => {
    clearTimeout(timer);
    const settle = () => target.isConnected && choose(options[target.selectedIndex][0]);
    if (isTyping) timer = setTimeout(settle, TYPING_PAUSE);
    else settle();
  };
  const onkeydown = (event) => {
    isTyping = event.key.length === 1 || event.key === "Shift";
    if (timer) onchange(event);
  };
  const select = html("select", { id, onchange, onkeydown }, options.map(option));
  return html("span", { class: "chooser" }, html("label", { for: id }, label), select);
}

function plural(count, noun) {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}

function hue(number) {
  return `var(--hue-${number % 10})`;
}
