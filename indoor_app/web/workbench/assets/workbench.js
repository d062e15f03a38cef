// What must be quick, or cannot be done in Python: uploads, progress, drawing and map styles.
// It changes `view`, and app.py answers with the parts of the page that follow from that.
(() => {
  const set = (id, props) => window.dash_clientside.set_props(id, props);
  const view = { outcomes: {}, fits: 0, focus: null, floor: sessionStorage.getItem("floor") };
  const running = new Map(); // By form: its job and what that is doing.
  const draft = { tool: "", points: [] };
  const HINTS = {
    antennas: "Click where each antenna stands.",
    waypoints: "Click the waypoints in the order walked.",
    line: "Click along the line.",
    polygon: "Click each corner.",
    markers: "Click to place markers.",
  };
  const LOST_AFTER_MS = 30000;
  let session;
  let revision = 0;
  let askedAt = null; // One refresh at a time, so that an old answer cannot overtake a new one.
  let stale = false;
  let watch;
  let answered = null; // The form whose message is on its way.

  function refresh() {
    stale = askedAt !== null && Date.now() - askedAt < LOST_AFTER_MS;
    if (!stale) {
      askedAt = Date.now();
      set("view", { data: { ...structuredClone(view), revision: ++revision } });
      clearTimeout(watch);
      watch = setTimeout(watchServer, 1000);
    }
    showProgress();
  }

  // The server writes every other message, so only the page can say that the server has gone.
  async function watchServer() {
    if (askedAt === null) return;
    const notice = document.getElementById("lost");
    const wasLost = !notice.hidden;
    notice.hidden = await fetch("/static/base.css", { cache: "no-store" }).then(({ ok }) => ok, () => false);
    watch = setTimeout(watchServer, 1000);
    if (wasLost && notice.hidden) {
      askedAt = null;
      refresh();
    }
  }

  const shownFloor = () => document.querySelector("#floors [aria-pressed=true]")?.dataset.value ?? null;

  async function ask(path, body, method = body ? "POST" : "GET") {
    const headers = { "Content-Type": "application/json" };
    const answer = await fetch(`/workbench/${path}`, { method, headers, body: JSON.stringify(body) });
    return answer.json();
  }

  function showProgress() {
    const [status] = running.values();
    const share = document.getElementById("share");
    document.getElementById("progress").hidden = !status;
    document.body.ariaBusy = Boolean(status) || askedAt !== null;
    if (!status) return;
    const seconds = status.seconds > 1 ? ` ${status.seconds} s` : "";
    document.getElementById("stage").textContent = `${status.stage}…${seconds}`;
    if (status.share) share.value = status.share;
    else share.removeAttribute("value");
  }

  // Sees a step through, from its request to its message. A second click meanwhile does nothing.
  async function follow(form, request, key = form) {
    if (running.has(key)) return {};
    let status = { stage: "Starting" };
    running.set(key, status);
    view.outcomes[form] = {};
    refresh();
    try {
      for (status = await request(); !status.outcome; status = await ask(`jobs/${status.job}`)) {
        if (!status.job) throw new Error(status.error ?? status.detail);
        running.set(key, status);
        showProgress();
      }
    } catch (error) {
      status = { outcome: { error: `That did not get through (${error.message}). Try it again.` } };
    }
    const { outcome } = status;
    running.delete(key);
    view.outcomes[form] = outcome;
    answered = document.getElementById(form.startsWith("upload") ? form : `form-${form}`);
    if (outcome.message && /^(upload|example|settings)/.test(form)) fit();
    else refresh();
    if (outcome.field) document.getElementById(`${form}-${outcome.field}`)?.closest("details")?.setAttribute("open", "");
    if (outcome.download) {
      const href = `/workbench/${session.project}/downloads/${outcome.download}`;
      Object.assign(document.createElement("a"), { href, download: outcome.download }).click();
    }
    return outcome;
  }

  const run = (form, values, key) => follow(form, () => ask(`${session.project}/run/${form}`, values), key);

  function upload(kind, files) {
    const form = `upload-${kind}`;
    const body = new FormData();
    for (const file of files) body.append("files", file);
    const floor = encodeURIComponent(document.getElementById("upload-floor").value);
    const send = (resolve, reject) => {
      if ([...files].reduce((sum, file) => sum + file.size, 0) > session.most_bytes) {
        return resolve({ outcome: { error: `An upload may hold ${session.most_bytes >> 20} MiB.` } });
      }
      const request = new XMLHttpRequest(); // Unlike fetch, it reports an upload's progress.
      request.open("POST", `/workbench/${session.project}/upload/${kind}?floor=${floor}`);
      request.responseType = "json";
      request.upload.onprogress = ({ loaded, total }) => {
        running.set(form, { stage: "Uploading", share: loaded / total, request });
        showProgress();
      };
      request.onload = () => resolve(request.response);
      request.onabort = () => resolve({ outcome: { error: "Cancelled." } });
      request.onerror = () => reject(new Error("the upload broke off; a folder must be zipped"));
      request.send(body);
    };
    if (files.length) follow(form, () => new Promise(send));
    if (kind === "plan") set("upload-floor", { value: "" });
  }

  function fit(focus = null) {
    Object.assign(view, { fits: view.fits + 1, focus });
    refresh();
  }

  function showDraft() {
    const { tool, points } = draft;
    const corners = points.map(([lat, lon]) => [lon, lat]);
    const feature = (style, type, coordinates) => ({ type: "Feature", properties: { style }, geometry: { type, coordinates } });
    const features = corners.map((corner) => feature(tool === "antennas" ? "antenna" : "pin", "Point", corner));
    if (corners.length > 1 && !["antennas", "markers"].includes(tool)) {
      features.push(feature("line", "LineString", tool === "polygon" ? [...corners, corners[0]] : corners));
    }
    set("draft", { data: { type: "FeatureCollection", features }, hideout: { colour: "#1f5fbf", kind: "draft" } });
    document.body.classList.toggle("is-drawing", Boolean(tool));
    document.getElementById("hint").textContent = tool && `${HINTS[tool]} ${points.length} so far.`;
  }

  // The address names the project, so that each tab reloads its own.
  async function switchProject(body) {
    const { project, outcome } = await ask("projects", body);
    if (outcome) alert(outcome.error);
    history.replaceState(null, "", project ? `#${project}` : "/");
    location.reload();
  }

  const actions = {
    new: () => switchProject({}),
    delete: () => confirm("Delete this project and all its files?") && switchProject({ delete: session.project }),
    fit,
    cancel() {
      const [status] = running.values();
      if (status?.job) ask(`jobs/${status.job}`, undefined, "DELETE");
      else status?.request?.abort();
    },
    step(name) {
      const step = document.getElementById(`step-${name}`);
      step.open = true;
      requestAnimationFrame(() => step.scrollIntoView({ block: "nearest" }));
    },
    upload(kind) {
      const input = Object.assign(document.createElement("input"), { type: "file", multiple: true });
      input.onchange = () => upload(kind, input.files);
      input.click();
    },
    floor(floor) {
      sessionStorage.setItem("floor", (view.floor = floor));
      refresh();
    },
    street() {
      view.street = !view.street;
      refresh();
    },
    show(item, button) {
      follow("remove", () => ask(`${session.project}/show/${item}`, { shown: button.ariaPressed !== "true" }), item);
    },
    remove: (item, button) => confirm(`${button.ariaLabel}?`) && run("remove", { item }, item),
    tool(tool) {
      Object.assign(draft, { tool, points: [] });
      view.outcomes.draw = {};
      refresh();
      showDraft();
      document.querySelector(".card.map").scrollIntoView({ block: "nearest" });
    },
    undo() {
      draft.points.pop();
      showDraft();
    },
    async done() {
      if (!(await run("draw", { ...draft, floor: shownFloor() })).message) return;
      Object.assign(draft, { tool: "", points: [] });
      showDraft();
    },
  };

  document.addEventListener("click", ({ target }) => {
    const button = target.closest("[data-action]");
    if (button) actions[button.dataset.action](button.dataset.value, button);
  });
  document.addEventListener("dragover", (event) => event.preventDefault());
  document.addEventListener("drop", (event) => {
    event.preventDefault();
    const kind = event.target.closest("[data-action=upload]")?.dataset.value ?? "project";
    if (event.dataTransfer.files.length) actions.step("data");
    upload(kind, event.dataTransfer.files);
  });
  document.addEventListener(
    "toggle",
    ({ target }) => {
      if (!target.matches(".step[open]")) return;
      for (const step of document.querySelectorAll(".step")) step.open = step === target;
    },
    true,
  );

  function style({ properties }, { hideout: { colour, kind, street } }) {
    const looks = {
      plan: { weight: 1, fillColor: "#fff", fillOpacity: street ? 0.35 : 0.85 },
      band: { stroke: false, fillOpacity: 0.16, interactive: false },
      area: { weight: 1.5, fillOpacity: 0.12 },
      line: { weight: kind === "truth" ? 1.5 : 2.2, dashArray: kind === "odometry" ? "5 5" : null, interactive: false },
      dots: { weight: 5.5, opacity: 0.75, interactive: false },
      pin: { weight: 1.5, radius: 3.5, fillColor: "#fff", fillOpacity: 1 },
    };
    return { color: colour, pane: properties.style, className: `shape-${kind}`, ...looks[properties.style] };
  }

  window.dash_clientside = {
    ...window.dash_clientside,
    workbench: {
      style,
      filter: ({ properties: { floor } }, { hideout }) => !floor || floor === hideout.floor,
      pointToLayer(feature, place, context) {
        if (feature.properties.style !== "antenna") return L.circleMarker(place, style(feature, context));
        const icon = L.divIcon({ className: "antenna", iconSize: [16, 16] });
        return L.marker(place, { icon, pane: "antenna", keyboard: false, bubblingMouseEvents: true });
      },
      onEachFeature({ properties: { tooltip } }, layer) {
        if (tooltip) layer.bindTooltip(tooltip, { sticky: true });
      },
      start(data) {
        session = data;
        const wanted = location.hash.slice(1);
        if (wanted && wanted !== session.project) return void switchProject({ open: wanted });
        history.replaceState(null, "", `#${session.project}`);
        addEventListener("hashchange", () => location.reload());
        document.addEventListener("visibilitychange", () => document.hidden || refresh()); // Another tab may have worked.
        for (const [job, form] of session.jobs) follow(form, () => ask(`jobs/${job}`));
        setTimeout(refresh);
        // The map makes room for the results, and Leaflet watches only the window.
        let height = document.querySelector(".frame").offsetHeight;
        new ResizeObserver(([{ target }]) => {
          if (height === (height = target.offsetHeight)) return;
          dispatchEvent(new Event("resize"));
          fit();
        }).observe(document.querySelector(".frame"));
      },
      refreshed() {
        askedAt = null;
        if (stale) return void setTimeout(refresh);
        showProgress();
        const told = answered;
        answered = null;
        setTimeout(() => told?.querySelector(".error:not(:empty), .status")?.scrollIntoView({ block: "nearest" }), 50);
      },
      run(_clicks, _values, bounds) {
        const { triggered_id: button, states_list: [fields] } = window.dash_clientside.callback_context;
        const own = fields.filter(({ id }) => id.form === button.run);
        const values = Object.fromEntries(own.map(({ id, value }) => [id.field, value]));
        if (button.run === "example") actions.step("data");
        run(button.run, { ...values, floor: shownFloor(), view: bounds });
      },
      openProject(project) {
        if (project !== session.project) switchProject({ open: project });
      },
      addPoint({ latlng }) {
        if (!draft.tool) return;
        draft.points.push([latlng.lat, latlng.lng]);
        showDraft();
      },
    },
  };
})();
