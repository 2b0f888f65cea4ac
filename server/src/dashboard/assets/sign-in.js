// A sign-in link has its secret in the fragment.
function followLink() {
  const secret = location.hash.slice(1);
  if (!secret.startsWith("kiln_")) return;
  history.replaceState(null, "", location.pathname);
  const form = document.getElementById("sign-in");
  form.elements.token.value = secret;
  form.submit();
}

followLink();
// A link that is pasted over this very page does not load it again.
addEventListener("hashchange", followLink);
