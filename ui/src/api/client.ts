// Calls of the server's HTTP API, and their errors.

export type Parameters = Record<string, string | number | undefined>;

export interface Envelope<Data> {
  data: Data;
  warnings?: string[];
  infos?: string[];
}

/** Beside the page, whatever its prefix, and without credentials that its own URL may have. */
export function serverUrl(path: string): string {
  return new URL(path, location.origin + location.pathname).href;
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

function form(parameters: Parameters): URLSearchParams {
  const given = Object.entries(parameters).filter(([, value]) => (value ?? "") !== "");
  return new URLSearchParams(given.map(([name, value]) => [name, String(value)]));
}

async function refusalOf(response: Response): Promise<Error> {
  const type = response.headers.get("Content-Type") ?? "";
  const body = await response.text();
  const reason = type.startsWith("application/json")
    ? (JSON.parse(body) as { error?: string }).error
    : type.startsWith("text/plain") && body.trim();
  return new Error(reason || `The server answered ${response.status} ${response.statusText}`);
}

async function call<Body>(
  path: string,
  init: RequestInit,
  read: (response: Response) => Promise<Body>,
): Promise<Body> {
  const response = await fetch(serverUrl(`api/v1/${path}`), init).catch((cause: unknown) => {
    throw new Error("The server cannot be reached.", { cause });
  });
  if (!response.ok) throw await refusalOf(response);
  return read(response).catch((cause: unknown) => {
    throw new Error("The server's answer was cut short, or is not from Millrace.", { cause });
  });
}

const readEnvelope = <Data>(response: Response) => response.json() as Promise<Envelope<Data>>;

export async function getData<Data>(
  path: string,
  parameters: Parameters = {},
  signal?: AbortSignal,
): Promise<Data> {
  const query = form(parameters).toString();
  return (await call(query ? `${path}?${query}` : path, { signal }, readEnvelope<Data>)).data;
}

export function post<Data>(
  path: string,
  parameters: Parameters,
  signal?: AbortSignal,
): Promise<Envelope<Data>> {
  return call(path, { method: "POST", body: form(parameters), signal }, readEnvelope<Data>);
}

export function postForFile(path: string, parameters: Parameters): Promise<Blob> {
  return call(path, { method: "POST", body: form(parameters) }, (response) => response.blob());
}

/** Lets only the newest of a view's requests finish. The server stops a query that is left. */
export class LatestRequest {
  private controller = new AbortController();

  /** Cancels the request before, and returns the signal for the next. */
  begin(): AbortSignal {
    this.cancel();
    this.controller = new AbortController();
    return this.controller.signal;
  }

  cancel(): void {
    this.controller.abort();
  }
}

/** Waits between polls, and for as long as the page is hidden. */
async function pause(ms: number): Promise<void> {
  await new Promise((resolve) => setTimeout(resolve, ms));
  if (document.hidden) {
    await new Promise((resolve) => {
      document.addEventListener("visibilitychange", resolve, { once: true });
    });
  }
}

const PATIENCE_SECONDS = 10;

/**
 * Calls `step` until it returns true, and goes on after a failure. A step that hangs is cancelled,
 * and counts as one. Throws once `signal` is aborted.
 */
export async function poll(
  step: (signal: AbortSignal) => Promise<boolean>,
  onFailure: (message: string) => void,
  pauseMs: number,
  signal: AbortSignal,
): Promise<void> {
  for (;;) {
    signal.throwIfAborted();
    const attempt = new AbortController();
    const abort = () => attempt.abort();
    const timer = setTimeout(abort, 1000 * PATIENCE_SECONDS);
    signal.addEventListener("abort", abort);
    try {
      if (await step(attempt.signal)) return;
    } catch (error) {
      signal.throwIfAborted();
      const silence = `The server has not answered for ${PATIENCE_SECONDS} seconds.`;
      onFailure(attempt.signal.aborted ? silence : messageOf(error));
    } finally {
      clearTimeout(timer);
      signal.removeEventListener("abort", abort);
    }
    await pause(pauseMs);
  }
}
