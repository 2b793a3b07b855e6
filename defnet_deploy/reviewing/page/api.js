// Calls to the server. The token comes from the link's fragment, since a cookie would go to every port of localhost.

export class Refusal extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

export const NO_ANSWER = 0;
export const GONE = 404;

async function call(path, options = {}) {
  const headers = { Authorization: `Bearer ${location.hash.slice(1)}` };
  const response = await fetch(`api/${path}`, { ...options, headers }).catch(() => {
    throw new Refusal(NO_ANSWER, "the server does not answer; is `defnet review` still running?");
  });
  if (!response.ok) {
    const { error } = await response.json().catch(() => ({}));
    throw new Refusal(response.status, error ?? `the server has failed with status ${response.status}`);
  }
  return response;
}

export const fetchQueue = async (query) => (await call(`queue?${new URLSearchParams(query)}`)).json();
export const fetchView = async (id) => (await call(`photos/${id}`)).json();
export const fetchPicture = async (id) => (await call(`photos/${id}/picture`)).blob();
export const fetchEarlierPicture = async (id) => (await call(`photos/${id}/earlier`)).blob();
export const sendEdit = async (id, edit) =>
  (await call(`photos/${id}`, { method: "POST", body: JSON.stringify(edit) })).json();
