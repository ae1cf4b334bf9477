{
  const dialog = document.getElementById("enlarged");
  document.addEventListener("click", (event) => {
    const picture = event.target.closest(".picture")?.querySelector("img");
    if (!picture) return;
    Object.assign(dialog.querySelector("img"), { src: picture.src, alt: picture.alt });
    dialog.querySelector("span").textContent = picture.alt;
    dialog.showModal();
  });
  dialog.addEventListener("click", () => dialog.close());
}
