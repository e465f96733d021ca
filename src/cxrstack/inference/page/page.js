// Names of files and classes are set as text, never as HTML.
const model = fetch("model").then((response) => response.json());
let queue = Promise.resolve();

function addRow(section, cells) {
  const row = section.insertRow();
  for (const text of cells) row.insertCell().textContent = text;
}

async function show(card, answer) {
  const { classes } = await model;
  const percent = (scores) => classes.map((name) => `${(100 * scores[name]).toFixed(1)}%`);
  const vote = (scores) => classes.reduce((best, name) => (scores[name] > scores[best] ? name : best));
  card.className = answer.status;
  card.querySelector("h2").textContent = answer.label ?? "Unfamiliar: unlike the training images, so it has no label";
  card.querySelector(".image").src = answer.image;
  card.querySelector(".heat").src = answer.heat_map;
  const table = card.querySelector("table");
  addRow(table.tHead, ["", ...classes, "vote"]);
  addRow(table.tBodies[0], ["ensemble", ...percent(answer.probabilities), answer.label ?? "none"]);
  for (const [member, scores] of Object.entries(answer.members)) {
    addRow(table.tBodies[0], [member, ...percent(scores), vote(scores)]);
  }
  card.querySelector(".result").hidden = false;
}

async function send(card, file) {
  try {
    const query = new URLSearchParams({ name: file.name, heat_map: true });
    const response = await fetch(`predict?${query}`, { method: "POST", body: file });
    const answer = await response.json();
    if (response.ok) return await show(card, answer);
    card.querySelector("h2").textContent = answer.detail;
  } catch {
    card.querySelector("h2").textContent = "Not sent: it is a folder or too large, or cxrstack serve has stopped.";
  }
  card.className = "refused";
}

function take(files) {
  const cards = [...files].map((file) => {
    const card = document.querySelector("template").content.firstElementChild.cloneNode(true);
    card.querySelector("h2").textContent = "Waiting…";
    card.querySelector(".name").textContent = file.name;
    queue = queue.then(() => send(card, file));
    return card;
  });
  document.querySelector("main").prepend(...cards);
}

document.querySelector("input").addEventListener("change", ({ target }) => {
  take(target.files);
  target.value = "";
});
for (const kind of ["dragover", "dragleave", "drop"]) {
  document.addEventListener(kind, (event) => {
    event.preventDefault();
    document.body.classList.toggle("dragging", kind === "dragover");
    if (kind === "drop") take(event.dataTransfer.files);
  });
}
document.querySelector("#synthetic").hidden = !(await model).synthetic;
