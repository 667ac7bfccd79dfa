// Keeps a page up to date, or says why it is not. A page is live while it holds an element with data-live, whose value
// may give the seconds between two updates. An update replaces what differs in <main>. Elements are matched by id, so
// each row needs one. What a person has typed, ticked or opened stays as it is.
'use strict';

const REFRESH_SECONDS = 2, SLOW_MS = 8000, GIVE_UP_MS = 30000;

// load resolves against the origin, since fetch refuses an address with a password in it.
async function load(address) {
  const url = new URL(address, location.origin + location.pathname);
  const response = await fetch(url, {headers: {'Slmq-Update': '1'}, signal: AbortSignal.timeout(GIVE_UP_MS)});
  return {response, page: new DOMParser().parseFromString(await response.text(), 'text/html')};
}

function morph(page) {
  const before = buttonUnderPointer();
  Idiomorph.morph(one('main'), page.querySelector('main'), {callbacks: {
    beforeAttributeUpdated: (name, element) => name !== 'open' &&
      !(['value', 'checked', 'selected'].includes(name) && element.matches('input:not([type=hidden]), textarea, option')),
    beforeNodeMorphed(old, fresh) {
      // A button that does something else now must not keep the focus.
      if (old.nodeName === 'BUTTON' && old.value !== fresh.value) old.blur();
    },
  }});
  if (buttonUnderPointer() !== before) ignoreClicksHere();
  document.title = page.title;
  document.body.dataset.address = page.body.dataset.address; // a page that had no queue to show may have one now
  document.dispatchEvent(new Event('slmq:updated'));
}

let updatedAt = new Date();

function showState(text, tone = '') {
  Object.assign(one('#live'), {textContent: text, title: text, className: `badge ${tone}`});
}

function showLive() {
  root.classList.remove('stale');
  one('#outage').hidden = true;
  if (one('#problem')) showState(one('[data-live]') ? 'Trying again' : 'Not live', 'bad');
  else if (!one('[data-live]')) showState(`Not live: ${one('main').dataset.still}`);
  else if (one('[data-holds-updates]:checked')) showState('Not live while you select');
  else showState('Live', 'good');
}

function showOutage(reason) {
  root.classList.add('stale');
  showState('Not live', 'bad');
  const text = `${reason} This page shows how things stood at ${updatedAt.toISOString().slice(11, 19)} UTC, and keeps trying.`;
  if (one('#outage').textContent !== text) one('#outage').textContent = text; // or a screen reader repeats it
  one('#outage').hidden = false;
}

async function update() {
  const {response, page} = await load(document.body.dataset.address);
  const problem = page.querySelector('#problem');
  if (!page.querySelector('body[data-address]')) {
    showOutage(`Something other than the dashboard's page came back, with status ${response.status}.`);
  } else if (response.ok && (response.redirected || one('#problem'))) {
    location.replace(response.url);
  } else if (problem && !one('#problem')) {
    showOutage(problem.dataset.reason);
  } else {
    if (!one('[data-holds-updates]:checked')) {
      morph(page);
      updatedAt = new Date();
    }
    showLive();
  }
}

let nextUpdate = null; // null while one is under way

async function refresh() {
  clearTimeout(nextUpdate);
  nextUpdate = null;
  const start = Date.now();
  const slow = setTimeout(() => root.matches('.stale') || showOutage('The answer is late.'), SLOW_MS);
  try {
    if (!document.hidden) await update();
  } catch {
    showOutage(one('[data-live]').dataset.unreachable ?? 'The dashboard does not answer.');
  }
  clearTimeout(slow);
  scheduleRefresh(Date.now() - start);
}

// scheduleRefresh leaves more time after a page that was slow to make.
function scheduleRefresh(tookMs) {
  const region = one('[data-live]');
  if (!region) return;
  const seconds = Number(region.dataset.live) || REFRESH_SECONDS;
  nextUpdate = setTimeout(refresh, Math.max(seconds * 1000, Math.min(tookMs, SLOW_MS)));
}

document.addEventListener('DOMContentLoaded', () => {
  if (!one('#live')) return; // the answer to a form
  showLive();
  scheduleRefresh(0);
  document.addEventListener('change', () => root.matches('.stale') || showLive());
  document.addEventListener('visibilitychange', () => nextUpdate !== null && refresh());
});
