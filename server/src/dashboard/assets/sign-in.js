// A link from `kiln up` has its secret in the fragment.
const secret = location.hash.slice(1);
if (secret.startsWith("kiln_")) {
  history.replaceState(null, "", location.pathname);
  const form = document.getElementById("sign-in");
  form.elements.token.value = secret;
  form.submit();
}
