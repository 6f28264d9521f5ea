// Sign in, then load the page that the visitor asked for.

const form = document.getElementById("sign-in");

form.onsubmit = async (event) => {
  event.preventDefault();
  const body = JSON.stringify({ token: form.elements.token.value.trim() });
  const answer = await fetch(form.action, { method: "POST", headers: { "Content-Type": "application/json" }, body }).catch(() => null);
  if (answer?.ok) return location.reload();
  const refusal = await answer?.json().catch(() => null);
  Object.assign(form.querySelector(".error"), { textContent: refusal?.detail ?? "The server does not answer.", hidden: false });
};
