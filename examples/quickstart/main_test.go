package main

func Example() {
	main()
	// Output:
	// mail from shop@example.com to ann@example.com
	// task for ann@example.com: finished
	// mail from shop@example.com to bob@example.com
	// task for bob@example.com: finished
	// task for nobody: failed not an address
}
